// Pairs that are not edges, with the draws of cpu/negative.rs and cpu/corrupt.rs.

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

// A piece for each step of a Fisher-Yates shuffle: which of the original places it takes. Step `i`
// takes what is at `draws[i]` and moves there what is at `i`, so a value is followed back through
// the steps that moved it. `sorted` and `steps` are the stably sorted draws.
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

// A piece for each negative, of which each target has `count`. `known` may be absent.
struct Corrupt {
  View status;
  OutEdges edges, known;
  View src, dst;
  i64 count, num_destinations, exclude_loops;
  Key key;
  View out;

  DEVICE void run(i64 at) const {
    const i64 source = src[at / count], own = dst[at / count];
    const auto passes = [&](i64 node) {
      return node != own && !(exclude_loops && node == source) && !edges.contains(source, node) &&
             !known.contains(source, node);
    };
    Rng rng = key.stream(at);
    for (i64 trial = 0; trial < num_destinations; ++trial) {
      const i64 node = rng.below(num_destinations);
      if (passes(node)) return out.set(at, node);
    }
    i64 free = 0, node = 0;
    for (; node < num_destinations; ++node) free += passes(node);
    if (free == 0) return status.fail(), out.set(at, -1);
    i64 left = rng.below(free);
    for (node = 0; node < num_destinations - 1; ++node) {
      if (passes(node) && left-- == 0) break;
    }
    out.set(at, node);
  }
};
KERNEL(corrupt, Corrupt)
