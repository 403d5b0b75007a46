// Random walks, with one thread for each walk and the draws of cpu/walk.
//
// Enough walks are under way at once to hide their cache misses. For a weighted step, the weights
// are scaled to integer masses, and a draw is a binary search of the row's running sums.

struct Step : OutEdges {
  // Absent for a uniform choice. `masses[e]` is the sum of the masses before edge `e`. It may wrap
  // around, since only differences are used.
  View masses, weights;

  // Draws an edge from `start..end`, which is not empty. Returns -1 if all the weights are 0.
  DEVICE i64 draw(i64 start, i64 end, Rng& rng) const {
    if (!masses) return start + rng.below(end - start);
    const u64 base = masses[start], total = u64(masses[end]) - base;
    if (total == 0) return -1;
    const u64 target = rng.below(total);
    return search(start, end - 1, [&](i64 edge) { return u64(masses[edge + 1]) - base <= target; });
  }
};

// node2vec's trials, as in cpu/walk/node2vec.rs.
struct Bias {
  double p, q;
  i64 most_parallel;

  DEVICE i64 draw(const Step& step, i64 node, i64 previous, Rng& rng) const {
    const i64 start = step.indptr[node], end = step.indptr[node + 1], degree = end - start;
    const double near = least(least(p, q), 1.0), back = near / p, far = near / q;
    const double low = least(near, far), high = greatest(near, far);
    const bool is_back_apart = back > high && !step.masses && most_parallel < degree;
    for (i64 failures = 0; failures <= 32 + degree; ++failures) {
      const double excess = (back - high) * double(most_parallel);
      if (is_back_apart && rng.unit() * (excess + high * double(degree)) < excess) {
        const i64 edge = step.first_to(node, previous) + rng.below(most_parallel);
        if (edge < end && step.destination(edge) == previous) return edge;
        continue;
      }
      const double height = rng.unit() * (is_back_apart ? high : 1.0);
      const i64 edge = step.draw(start, end, rng);
      if (edge < 0) return edge;
      const i64 next = step.destination(edge);
      if (height < (next == previous ? back : low)) return edge;
      if (next != previous && height < high && step.contains(next, previous) == (near > far)) return edge;
    }
    return draw_exactly(step, start, end, previous, rng);
  }

  DEVICE i64 draw_exactly(const Step& step, i64 start, i64 end, i64 previous, Rng& rng) const {
    double lowest = infinity();
    i64 best = start;
    for (i64 edge = start; edge < end; ++edge) {
      const i64 next = step.destination(edge);
      const double factor = next == previous ? -log(p) : step.contains(next, previous) ? 0.0 : -log(q);
      const double weight = step.weights ? log(step.weights.real(edge)) : 0.0;
      const double score = log(-log(rng.unit())) - weight - factor;
      if (score < lowest) lowest = score, best = edge;
    }
    return best;
  }
};

// A piece for each walk, of which each start has `walks`. Every `period`th node goes to `nodes`.
struct Walk {
  View status, starts;
  i64 num_starts, walks, length, period;
  // Step `i` follows the `Step` at `i % cycle_len`.
  View cycle;
  i64 cycle_len;
  // The chance of ending before a step. `chances` has one for each step. If it is absent, `chance`
  // applies to the steps that follow a visit.
  View chances;
  double chance;
  i64 may_end_at_once;
  Bias bias;
  Key key;
  // With `edge_ids`, a walk's row of `nodes` begins with its start.
  View nodes, edge_ids;

  DEVICE void run(i64 walk) const {
    const Step* steps = reinterpret_cast<const Step*>(cycle.data);
    const bool is_biased = bias.p != 1 || bias.q != 1;
    i64 node = starts[walk / walks], previous = -1;
    if (u64(node) >= u64(num_starts)) status.fail(), node = -1;
    i64 out = walk * (length / period + (edge_ids ? 1 : 0));
    if (edge_ids) nodes.set(out++, node);

    Rng rng = key.stream(walk);
    for (i64 moves = 0, turn = 0, since = 0; moves < length; ++moves) {
      const Step& step = steps[turn];
      const bool may_end = since == 0 && (moves > 0 || may_end_at_once);
      const double ending = chances ? chances.real(moves) : may_end ? chance : 0;
      i64 edge = -1;
      if (node >= 0 && !(ending > 0 && rng.unit() < ending)) {
        const i64 start = step.indptr[node], end = step.indptr[node + 1];
        if (start < end) {
          edge = is_biased && moves > 0 ? bias.draw(step, node, previous, rng) : step.draw(start, end, rng);
        }
      }
      previous = node, node = edge < 0 ? -1 : step.destination(edge);
      if (edge_ids) edge_ids.set(walk * length + moves, edge < 0 ? -1 : step.id(edge));
      if (++since == period) since = 0, nodes.set(out++, node);
      if (++turn == cycle_len) turn = 0;
    }
  }
};
KERNEL(walk, Walk)

// PinSAGE's selection. A piece for each visit, once each chunk of visits is sorted. The last of a
// run of equal nodes gets a rank, with the run's length in the upper half and its place in the
// chunk in the lower. So the greatest ranks are the ones to keep.
struct RankVisits {
  View visits, ranks;
  i64 chunk;

  DEVICE void run(i64 at) const {
    const i64 node = visits[at], place = at % chunk;
    if (node == -1 || (place + 1 < chunk && visits[at + 1] == node)) return ranks.set(at, 0);
    const i64 first = search(at - place, at, [&](i64 it) { return visits[it] < node; });
    ranks.set(at, (at + 1 - first) << 32 | place);
  }
};
KERNEL(rank_visits, RankVisits)

// A piece for each of the `k` best ranks of each chunk. `ends` is the scan of those that are not 0.
struct KeepVisits {
  View visits, seeds, best, ends;
  i64 chunk, k;
  View out_nodes, out_seeds, out_counts;

  DEVICE void run(i64 at) const {
    if (best[at] == 0) return;
    const i64 out = ends[at] - 1;
    out_nodes.set(out, visits[at / k * chunk + (best[at] & 0xffffffff)]);
    out_seeds.set(out, seeds[at / k]);
    out_counts.set(out, best[at] >> 32);
  }
};
KERNEL(keep_visits, KeepVisits)
