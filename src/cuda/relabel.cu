// Numbers ids by first appearance, as cpu/relabel.rs does.
//
// The known ids, which have numbers, and the fresh ones are treated as one list. A hash table holds
// positions in that list. An atomic minimum leaves each id's first position in its slot, whichever
// thread came first. A scan over the fresh ids that are first occurrences then gives the new
// numbers. The table holds positions, so no id has to be reserved to mean "empty".

constexpr u64 EMPTY = ~0ULL;

struct Table {
  // If a count is present, only that many of the ids before it are in use.
  View known, known_count, fresh, fresh_count;
  // In a disjoint batch, two ids are equal only if their seeds are too. A fresh id has the seed of
  // its row.
  View known_seeds, fresh_rows, row_seeds;
  // Their number is a power of two, and some are always empty.
  View slots;

  DEVICE bool is_live(i64 at) const {
    return at < known.len ? at < known_count.count_or(MOST)
                          : at - known.len < fresh_count.count_or(MOST);
  }

  DEVICE i64 id(i64 at) const { return at < known.len ? known[at] : fresh[at - known.len]; }

  DEVICE i64 seed(i64 at) const {
    if (!known_seeds) return 0;
    return at < known.len ? known_seeds[at] : row_seeds[fresh_rows[at - known.len]];
  }

  DEVICE i64 home(i64 id, i64 seed) const { return mix(u64(id) + u64(seed) * GAMMA) & (slots.len - 1); }
};

// A piece for each position. `found` gets each fresh id's slot.
struct Insert : Table {
  View found;

  DEVICE void run(i64 at) const {
    if (!is_live(at)) return;
    const i64 own = id(at), own_seed = seed(at);
    i64 slot = home(own, own_seed);
    for (;; slot = (slot + 1) & (slots.len - 1)) {
      const u64 holder = atomicCAS(slots.word(slot), EMPTY, u64(at));
      if (holder == EMPTY) break;
      if (id(holder) != own || seed(holder) != own_seed) continue;
      if (u64(at) < holder) atomicMin(slots.word(slot), u64(at));
      break;
    }
    if (at >= known.len) found.set(at - known.len, slot);
  }
};
KERNEL(insert, Insert)

// A piece for each fresh id: replaces its slot with the id's first position, and marks whether this
// is that first occurrence.
struct MarkFirsts : Table {
  View found, firsts;

  DEVICE void run(i64 at) const {
    const i64 first = is_live(known.len + at) ? slots[found[at]] : -1;
    found.set(at, first);
    firsts.set(at, first == known.len + at);
  }
};
KERNEL(mark_firsts, MarkFirsts)

// A piece for each position: writes the numbers, once `firsts` has been scanned.
struct Number : Table {
  View found, firsts, labels, out_ids, out_seeds, out_count;

  DEVICE void run(i64 at) const {
    const i64 before = known_count.count_or(known.len);
    if (at == 0) out_count.set(0, before + firsts[firsts.len - 1]);
    if (!is_live(at)) return;
    const i64 first = at < known.len ? at : found[at - known.len];
    const i64 label = first < known.len ? first : before + firsts[first - known.len] - 1;
    if (at >= known.len) labels.set(at - known.len, label);
    if (first != at) return;
    out_ids.set(label, id(at));
    if (out_seeds) out_seeds.set(label, seed(at));
  }
};
KERNEL(number, Number)

// A piece for each query, in a table with no fresh ids: writes the query's first position, or -1.
// If `out` is bool, writes whether it was found. If `status` is present, a missing query is
// flagged.
struct LookUp : Table {
  View status, queries, out;

  DEVICE void run(i64 at) const {
    const i64 own = queries[at];
    i64 slot = home(own, 0);
    while (slots[slot] != -1 && id(slots[slot]) != own) slot = (slot + 1) & (slots.len - 1);
    out.set(at, out.dtype == BOOL ? slots[slot] != -1 : slots[slot]);
    if (status && slots[slot] == -1) status.fail();
  }
};
KERNEL(look_up, LookUp)
