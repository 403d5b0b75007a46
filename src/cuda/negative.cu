// Pairs that are not edges, with the draws of cpu/negative.rs and cpu/corrupt.rs.
//
// Each slot draws from its own random stream, as on the CPU, so a thread can fill it alone and the
// result is the same on both devices.

// A piece for each slot from `first` on: a pair's number, or -1 if its trials all fail.
struct FillSlots {
  OutEdges edges;
  i64 num_sources, num_destinations, exclude_loops, first, trials;
  Key key;
  View out;

  DEVICE void run(i64 at) const {
    Rng rng = key.stream(first + at);
    i64 pair = -1;
    for (i64 trial = 0; trial < trials && pair < 0; ++trial) {
      const i64 source = rng.below(num_sources), destination = rng.below(num_destinations);
      if ((exclude_loops && source == destination) || edges.contains(source, destination)) continue;
      pair = source * num_destinations + destination;
    }
    out.set(at, pair);
  }
};
KERNEL(fill_slots, FillSlots)

// A piece for each pair: whether it may be returned.
struct MarkFree {
  OutEdges edges;
  i64 num_destinations, exclude_loops;
  View out;

  DEVICE void run(i64 at) const {
    const i64 source = at / num_destinations, destination = at % num_destinations;
    out.set(at, !(exclude_loops && source == destination) && !edges.contains(source, destination));
  }
};
KERNEL(mark_free, MarkFree)

// A piece for each draw: a number below `bound`, and not below its own place if `is_shrinking`.
struct DrawBelow {
  i64 bound, is_shrinking;
  Key key;
  View out;

  DEVICE void run(i64 at) const {
    const i64 used = is_shrinking ? at : 0;
    out.set(at, used + key.stream(at).below(bound - used));
  }
};
KERNEL(draw_below, DrawBelow)

// Runs a Fisher-Yates shuffle in parallel. A piece for each step: finds the original place of the
// value that the step takes. Step `i` takes the value at `draws[i]` and moves the value at `i`
// there, so a value can be traced back through the earlier steps that moved it. `sorted` holds the
// draws, stably sorted, and `steps` the step that made each.
struct Unshuffle {
  View draws, sorted, steps, out;

  DEVICE void run(i64 at) const {
    i64 place = draws[at];
    for (i64 now = at;; place = now) {
      const i64 last = search(0, sorted.len, [&](i64 it) {
        return sorted[it] < place || (sorted[it] == place && steps[it] < now);
      }) - 1;
      if (last < 0 || sorted[last] != place) break;
      now = steps[last];
    }
    out.set(at, place);
  }
};
KERNEL(unshuffle, Unshuffle)

// Pairs that cannot be negatives. It may be absent. `known_by`, if present, is the last time that
// each target knows of. The edges then hold their times in place of their ids, and parallel edges
// are in order of time.
struct Linked {
  OutEdges edges;
  View known_by;

  DEVICE bool contains(i64 target, i64 source, i64 node) const {
    if (!edges.contains(source, node)) return false;
    return !known_by || edges.id(edges.first_to(source, node)) <= known_by[target];
  }
};

// A piece for each negative, of which each target has `count`. It is -1 if there is none.
struct Corrupt {
  Linked edges, known, held_out;
  // Present if the destinations have times: their order by time (absent if they are already in
  // order), their times in that order, and the last time that each target knows of.
  View order, node_times, known_by;
  View src, dst;
  i64 count, num_destinations, exclude_loops, most_trials;
  Key key;
  View out;

  DEVICE void run(i64 at) const {
    const i64 target = at / count, source = src[target], own = dst[target];
    const bool is_held_out = held_out.edges.contains(source, own);
    const auto passes = [&](i64 node) {
      return node != own && !(exclude_loops && node == source) &&
             !edges.contains(target, source, node) && !known.contains(target, source, node) &&
             !(is_held_out && held_out.contains(target, source, node));
    };
    const auto candidate = [&](i64 rank) { return order ? order[rank] : rank; };
    const auto exists = [&](i64 rank) { return node_times[rank] <= known_by[target]; };
    const i64 candidates = node_times ? search(0, node_times.len, exists) : num_destinations;

    Rng rng = key.stream(at);
    for (i64 trial = 0; trial < least(candidates, most_trials); ++trial) {
      const i64 node = candidate(rng.below(candidates));
      if (passes(node)) return out.set(at, node);
    }
    i64 free = 0, rank = 0;
    for (; rank < candidates; ++rank) free += passes(candidate(rank));
    if (free == 0) return out.set(at, -1);
    i64 left = rng.below(free);
    for (rank = 0; rank < candidates - 1; ++rank) {
      if (passes(candidate(rank)) && left-- == 0) break;
    }
    out.set(at, candidate(rank));
  }
};
KERNEL(corrupt, Corrupt)
