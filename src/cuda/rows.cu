// Count, scan, fill: takes some entries from each listed row, as cpu/rows.rs and cpu/sample do.
//
// A group is a row, or its edges of one type. A uniform draw never reads its group. One that has to
// be read, for weights, times, exclusions or LABOR, is cut into segments with a thread each, so a
// hub is shared among thousands. A scan of the segments' counts then finds the group's nth eligible
// edge in a search and part of one segment.

constexpr i64 ALL = -1;
constexpr i64 SHORTEST_SEGMENT = 16;
// Up to this many draws remember each other in a local array; more use a hash table.
constexpr i64 FEW_DRAWS = 32;

enum Mode { EVERY, UNIFORM, RANKED, BY_MASS };

struct Group {
  i64 column, node, start, end, fanout;
  Key key;
  // Some of its edges may not be eligible.
  bool is_filtered;
  // Its seed's part of `own_excluded`.
  i64 own_start, own_end;
  i64 first_segment, end_segment;
  // How many edges may be taken, and how many eligible ones before them are too old to be.
  i64 eligible, skipped;
  Mode mode;

  DEVICE i64 count(bool replace) const {
    return mode == EVERY ? eligible : replace ? fanout : least(fanout, eligible);
  }

  // A rank's low bits hold an edge's offset in the group, and the others its score.
  DEVICE u64 offset_mask() const { return ~0ULL >> __clzll((end - start) | 1); }
};

struct Segment {
  i64 group, start, end;
};

struct Selection {
  View status, indptr, indices, edge_ids;
  // The listed rows. Their number plus `first_row` is `end_row`, if that is given.
  View nodes, end_row;
  i64 first_row;
  // A row has a group for each of `fanouts`, if there are any.
  View types, fanouts;
  i64 fanout, replace, labor;
  Key key;
  View weights;
  // Each listed row's time, and those of the sources and of the edges, in any order.
  View now, node_times, edge_times;
  // Or times that ascend within a row, and two bounds for each seed or for all. `now` then goes by
  // seed too.
  View sorted_times, end_times, bounds, seed_index;
  i64 latest;
  // `destination * num_sources + source`, ascending.
  View excluded;
  // The same for pairs that are hidden from one seed, and that seed: by seed and then ascending.
  View own_excluded, own_seeds;
  i64 num_sources;

  // For each group: its span; and the edges to read, and to take, before it.
  View starts, ends, read, offsets;
  // For each segment, the eligible edges before it. There are about `budget` of them.
  View ranks;
  i64 budget;

  DEVICE i64 groups_per_row() const { return fanouts ? fanouts.len : 1; }

  DEVICE i64 segment_len() const {
    return greatest(SHORTEST_SEGMENT, (read[read.len - 1] + budget - 1) / budget);
  }

  DEVICE i64 first_segment(i64 group, i64 len) const { return read[group] / len + group; }

  // Whether a pair from `low` up to `high` is hidden from the group's seed.
  DEVICE bool is_excluded(const Group& group, i64 low, i64 high) const {
    const auto has = [&](const View& pairs, i64 start, i64 end) {
      const i64 at = search(start, end, [&](i64 at) { return pairs[at] < low; });
      return at < end && pairs[at] < high;
    };
    return has(excluded, 0, excluded.len) || has(own_excluded, group.own_start, group.own_end);
  }

  // Which pair of `bounds` a listed row has.
  DEVICE i64 period_of(i64 column) const { return bounds.len == 2 ? 0 : seed_index[column]; }

  // All but how many edges are eligible.
  DEVICE Group outline(i64 at, i64 start, i64 end) const {
    Group group{};
    group.column = fanouts ? at / fanouts.len : at;
    group.start = start, group.end = end;
    group.fanout = fanouts ? fanouts[at % fanouts.len] : fanout;
    group.key = fanouts && !labor ? key.child(at % fanouts.len) : key;
    if (start == end) return group;
    group.is_filtered = weights || now;
    if (own_seeds) {
      const i64 seed = seed_index[group.column];
      group.own_start = search(0, own_seeds.len, [&](i64 it) { return own_seeds[it] < seed; });
      group.own_end = search(0, own_seeds.len, [&](i64 it) { return own_seeds[it] <= seed; });
    }
    if (excluded || own_seeds) {
      group.node = nodes[group.column];
      const i64 first = group.node * num_sources;
      group.is_filtered |= is_excluded(group, first, first + num_sources);
    }
    return group;
  }

  DEVICE void settle(Group& group, i64 eligible) const {
    group.eligible = latest && group.fanout != ALL ? least(eligible, group.fanout) : eligible;
    group.skipped = eligible - group.eligible;
    const bool is_short = !replace && group.eligible <= group.fanout;
    if (group.eligible == 0 || group.fanout == ALL || is_short) group.mode = EVERY;
    else if (labor || (weights && !replace)) group.mode = RANKED;
    else group.mode = weights ? BY_MASS : UNIFORM;
  }

  DEVICE Group group(i64 at) const {
    Group group = outline(at, starts[at], ends[at]);
    i64 eligible = group.end - group.start;
    if (group.is_filtered) {
      const i64 len = segment_len();
      group.first_segment = first_segment(at, len), group.end_segment = first_segment(at + 1, len);
      eligible = ranks[group.end_segment] - ranks[group.first_segment];
    }
    settle(group, eligible);
    return group;
  }

  // It is empty if it is a spare one.
  DEVICE Segment segment(i64 at) const {
    const i64 len = segment_len();
    const i64 group = search(1, starts.len, [&](i64 it) { return first_segment(it, len) <= at; }) - 1;
    const i64 end = starts[group] + read[group + 1] - read[group];
    const i64 start = least(end, starts[group] + (at - first_segment(group, len)) * len);
    return Segment{group, start, least(end, start + len)};
  }

  // 0 unless the edge is eligible.
  DEVICE double weight(const Group& group, i64 edge) const {
    if (!group.is_filtered) return 1;
    const double value = weights ? weights.real(edge) : 1;
    if (!(value >= 0 && value < infinity())) return status.fail(), 0;
    if (value == 0) return 0;
    if (edge_times && edge_times.floored(edge) >= now[group.column]) return 0;
    if (node_times) {
      if (u64(indices[edge]) >= u64(node_times.len)) return status.fail(), 0;
      const i64 end = now[sorted_times ? period_of(group.column) : group.column];
      if (node_times.floored(indices[edge]) >= end) return 0;
    }
    if (excluded || own_seeds) {
      const i64 pair = group.node * num_sources + indices[edge];
      if (is_excluded(group, pair, pair + 1)) return 0;
    }
    return value;
  }

  // The edge at which the running total of `amount` passes `target`. `sums` has it by segment, and
  // may have wrapped around before the group.
  template <class Amount>
  DEVICE i64 passing(const Group& group, const View& sums, u64 target, Amount amount) const {
    const auto before = [&](i64 at) { return u64(sums[at]) - u64(sums[group.first_segment]); };
    const i64 segment =
        search(group.first_segment + 1, group.end_segment, [&](i64 at) { return before(at) <= target; }) - 1;
    i64 edge = group.start + (segment - group.first_segment) * segment_len();
    for (u64 total = before(segment); edge < group.end - 1; ++edge) {
      total += amount(edge);
      if (total > target) break;
    }
    return edge;
  }

  DEVICE i64 nth_eligible(const Group& group, i64 n) const {
    if (!group.is_filtered) return group.start + n;
    return passing(group, ranks, group.skipped + n, [&](i64 edge) { return weight(group, edge) > 0; });
  }

  // A weight as an integer, scaled so that the group's sum has 62 bits at most.
  DEVICE u64 mass(const Group& group, i64 edge, i64 heaviest) const {
    const double scale = double(1ULL << (__clzll(group.end - group.start) - 2));
    return u64(weight(group, edge) / __longlong_as_double(heaviest) * scale);
  }
};

// A piece for each group. It also counts, unless some groups have to be read first.
struct Locate : Selection {
  DEVICE void run(i64 at) const {
    i64 start = 0, end = 0;
    find(at / groups_per_row(), at % groups_per_row(), start, end);
    Group group = outline(at, start, end);
    if (group.fanout == 0) start = end = 0, group.is_filtered = false;
    if (latest && !group.is_filtered && group.fanout != ALL) start = greatest(start, end - group.fanout);
    starts.set(at, start);
    ends.set(at, end);

    settle(group, end - start);
    const View& sums = read ? read : offsets;
    const i64 to_read = group.is_filtered || group.mode == RANKED ? end - start : 0;
    sums.set(at + 1, read ? to_read : group.count(replace));
    if (at == 0) sums.set(0, 0);
  }

  DEVICE void find(i64 column, i64 type, i64& start, i64& end) const {
    if (first_row + column >= end_row.count_or(MOST)) return;
    const i64 node = nodes[column];
    if (u64(node) >= u64(indptr.len - 1)) return status.fail();
    if (indptr[node] < 0 || indptr[node] > indptr[node + 1] || indptr[node + 1] > indices.len) {
      return status.fail();
    }
    start = indptr[node], end = indptr[node + 1];
    if (fanouts) {
      start = search(start, end, [&](i64 at) { return types.floored(at) < type; });
      end = search(start, end, [&](i64 at) { return types.floored(at) <= type; });
    }
    if (sorted_times) {
      const i64 low = bounds[2 * period_of(column)], high = bounds[2 * period_of(column) + 1];
      end = search(start, end, [&](i64 at) { return end_times[at] < high; });
      start = search(start, end, [&](i64 at) { return sorted_times[at] < low; });
    }
  }
};
KERNEL(locate, Locate)

// `lanes` pieces for each listed row: its types ascend, and each has a fanout.
struct CheckTypes : Selection {
  i64 lanes;

  DEVICE void run(i64 at) const {
    const i64 node = nodes[at / lanes];
    if (u64(node) >= u64(indptr.len - 1)) return;
    const i64 start = greatest(0LL, indptr[node]), end = least(indptr[node + 1], types.len);
    if (start >= end) return;
    for (i64 edge = start + at % lanes; edge < end; edge += lanes) {
      const i64 type = types.floored(edge), before = edge > start ? types.floored(edge - 1) : 0;
      if (type < before || type >= fanouts.len) status.fail();
    }
  }
};
KERNEL(check_types, CheckTypes)

// A piece for each segment.
struct Tally : Selection {
  DEVICE void run(i64 at) const {
    const Segment part = segment(at);
    const Group group = outline(part.group, starts[part.group], ends[part.group]);
    i64 eligible = 0;
    for (i64 edge = part.start; edge < part.end; ++edge) eligible += weight(group, edge) > 0;
    ranks.set(at + 1, eligible);
    if (at == 0) ranks.set(0, 0);
  }
};
KERNEL(tally, Tally)

// A piece for each group.
struct Count : Selection {
  DEVICE void run(i64 at) const {
    offsets.set(at + 1, group(at).count(replace));
    if (at == 0) offsets.set(0, 0);
  }
};
KERNEL(count, Count)

// What the kernels after the scan have besides. `picks` has a word for each edge taken.
struct Counted : Selection {
  View picks;
  // For each group, the bits of its greatest weight; for each segment, the mass before it.
  View heaviest, masses;

  DEVICE i64 position(const Group& group, i64 at, i64 taken) const {
    const i64 nth = taken - offsets[at];
    if (group.mode == EVERY) return nth_eligible(group, nth);
    if (group.mode == UNIFORM) return nth_eligible(group, picks[taken]);
    if (group.mode == RANKED) {
      return least(group.end - 1, group.start + i64(picks[taken] & group.offset_mask()));
    }
    const u64 total = u64(masses[group.end_segment]) - u64(masses[group.first_segment]);
    const u64 target = group.key.child(group.column).stream(nth).below(total);
    return passing(group, masses, target, [&](i64 edge) { return mass(group, edge, heaviest[at]); });
  }
};

// A piece for each group: Floyd's algorithm, with the draws of cpu/sample/uniform.rs. `table` has
// two words of -1 for each pick, if a fanout is more than a few.
struct DrawUniform : Counted {
  View table;

  DEVICE void run(i64 at) const {
    const Group group = this->group(at);
    if (group.mode != UNIFORM) return;
    Rng rng = group.key.stream(group.column);
    const i64 first = offsets[at], count = group.fanout;
    i64 few[FEW_DRAWS];
    for (i64 nth = 0; nth < count; ++nth) {
      const i64 last = replace ? group.eligible - 1 : group.eligible - count + nth;
      i64 drawn = rng.below(last + 1);
      if (!replace && count <= FEW_DRAWS) {
        bool is_repeat = false;
        for (i64 earlier = 0; earlier < nth; ++earlier) is_repeat |= few[earlier] == drawn;
        few[nth] = drawn = is_repeat ? last : drawn;
      } else if (!replace && !insert(2 * first, 2 * count, drawn)) {
        insert(2 * first, 2 * count, drawn = last);
      }
      picks.set(first + nth, drawn);
    }
  }

  // Whether the value is new to the `len` words from `first` on.
  DEVICE bool insert(i64 first, i64 len, i64 value) const {
    i64 slot = __umul64hi(mix(value), len);
    for (i64 tried = 0; tried < len && table[first + slot] != -1; ++tried) {
      if (table[first + slot] == value) return false;
      slot = slot + 1 == len ? 0 : slot + 1;
    }
    table.set(first + slot, value);
    return true;
  }
};
KERNEL(draw_uniform, DrawUniform)

// A piece for each segment: leaves each group's lowest ranks in its picks, which start as all ones.
// The scores are those of cpu/sample/labor.rs, or else Efraimidis and Spirakis's `E / w`.
struct DrawRanked : Counted {
  DEVICE void run(i64 at) const {
    const Segment part = segment(at);
    if (part.start == part.end) return;
    const Group group = this->group(part.group);
    if (group.mode != RANKED) return;
    const i64 first = offsets[part.group], oldest = group.skipped ? nth_eligible(group, 0) : 0;
    for (i64 edge = greatest(part.start, oldest); edge < part.end; ++edge) {
      const double value = weight(group, edge);
      if (value == 0) continue;
      if (!labor) {
        const double drawn = group.key.child(group.column).stream(edge - group.start).unit();
        offer(group, first, edge, ordered(log(-log(drawn)) - log(value)));
      } else if (replace) {
        Rng rng = key.stream(indices[edge]);
        double log_above = 0;
        for (i64 left = group.fanout; left > 0; --left) {
          log_above += log(rng.unit()) / double(left);
          if (!offer(group, first, edge, ordered(log(-expm1(log_above)) - log(value)))) break;
        }
      } else if (weights) {
        const double number = (double(key.hash32(indices[edge])) + 0.5) / 4294967296.0;
        offer(group, first, edge, ordered(log(number) - log(value)));
      } else {
        offer(group, first, edge, u64(key.hash32(indices[edge])) << 32);
      }
    }
  }

  static DEVICE u64 ordered(double score) {
    const i64 bits = __double_as_longlong(score);
    return u64(bits) ^ (u64(bits >> 63) | (1ULL << 63));
  }

  // Each pick keeps the least rank that reaches it and passes on the other, so they end up sorted.
  // Picks only fall, so a stale look at one is safe. Returns false if the rank is too high.
  DEVICE bool offer(const Group& group, i64 first, i64 edge, u64 score) const {
    u64 rank = (score & ~group.offset_mask()) | u64(edge - group.start);
    const i64 end = first + group.fanout;
    const auto is_lower = [&](i64 at) { return *static_cast<volatile u64*>(picks.word(at)) <= rank; };
    if (!picks.has(end - 1) || is_lower(end - 1)) return false;
    for (i64 at = search(first, end - 1, is_lower); at < end && rank != ~0ULL; ++at) {
      rank = greatest(rank, atomicMin(picks.word(at), rank));
    }
    return true;
  }
};
KERNEL(draw_ranked, DrawRanked)

// A piece for each segment. Floats that are not negative order as their bits do.
struct FindHeaviest : Counted {
  DEVICE void run(i64 at) const {
    const Segment part = segment(at);
    const Group group = outline(part.group, starts[part.group], ends[part.group]);
    double most = 0;
    for (i64 edge = part.start; edge < part.end; ++edge) most = greatest(most, weight(group, edge));
    if (most > 0 && heaviest.has(part.group)) {
      atomicMax(heaviest.word(part.group), u64(__double_as_longlong(most)));
    }
  }
};
KERNEL(find_heaviest, FindHeaviest)

// A piece for each segment.
struct Weigh : Counted {
  DEVICE void run(i64 at) const {
    const Segment part = segment(at);
    const Group group = outline(part.group, starts[part.group], ends[part.group]);
    const i64 most = heaviest[part.group];
    u64 total = 0;
    for (i64 edge = part.start; most != 0 && edge < part.end; ++edge) total += mass(group, edge, most);
    masses.set(at + 1, i64(total));
    if (at == 0) masses.set(0, 0);
  }
};
KERNEL(weigh, Weigh)

// A piece for each pick: replaces it with its edge's position, for a result that is to be sorted.
struct Place : Counted {
  DEVICE void run(i64 taken) const {
    if (taken >= offsets[offsets.len - 1]) return;
    const i64 at = row_of(offsets, taken);
    picks.set(taken, position(group(at), at, taken));
  }
};
KERNEL(place, Place)

// A piece for each pick. `out_rows` counts from `first_row`.
struct Emit : Counted {
  i64 is_placed;
  View out_indices, out_ids, out_rows;

  DEVICE void run(i64 taken) const {
    if (taken >= offsets[offsets.len - 1]) return;
    const i64 at = row_of(offsets, taken);
    const Group group = this->group(at);
    const i64 edge = is_placed ? picks[taken] : position(group, at, taken);
    i64 out = taken;
    if (is_placed && group.mode != EVERY) {
      out = offsets[at];
      for (i64 other = offsets[at]; other < offsets[at + 1]; ++other) {
        out += picks[other] < edge || (picks[other] == edge && other < taken);
      }
    }
    out_ids.set(out, edge_ids ? edge_ids[edge] : edge);
    if (out_indices) out_indices.set(out, indices[edge]);
    if (out_rows) out_rows.set(out, first_row + group.column);
  }
};
KERNEL(emit, Emit)
