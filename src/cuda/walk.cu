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

  // The logarithm of the total weight of `start..end`, which is positive. Any edge with a mass gives
  // the row's ratio of weight to mass, and one that is drawn gives it precisely.
  DEVICE double log_total(i64 start, i64 end, Rng& rng) const {
    if (!masses) return log(double(end - start));
    const auto log_mass = [&](i64 from, i64 to) { return log(double(u64(masses[to]) - u64(masses[from]))); };
    const i64 edge = draw(start, end, rng);
    return log_mass(start, end) - log_mass(edge, edge + 1) + log(weights.real(edge));
  }
};

// The constants of cpu/walk/node2vec/race.rs.
constexpr double EXTREME = 64;
constexpr i64 SHORT_ROW = 32, FEW_TRIALS = 8;

// The edge that has arrived first in a race so far, and the logarithm of its time.
struct Leader {
  i64 edge;
  double log_time;

  DEVICE void challenge(i64 other, double log_weight, double log_factor, Rng& rng) {
    const double arrival = log(-log(rng.unit())) - log_weight - log_factor;
    if (arrival < log_time) edge = other, log_time = arrival;
  }

  // Enters the edges from `node` to `next`. Without weights, one of them runs for all.
  DEVICE void enter(const Step& step, i64 node, i64 next, double log_factor, Rng& rng) {
    const i64 start = step.first_to(node, next), end = step.first_to(node, next + 1);
    if (step.weights) {
      for (i64 at = start; at < end; ++at) challenge(at, log(step.weights.real(at)), log_factor, rng);
    } else if (start < end) {
      const i64 drawn = start + rng.below(end - start);
      challenge(drawn, log(double(end - start)), log_factor, rng);
    }
  }
};

// node2vec's trials and races, as in cpu/walk/node2vec.
struct Bias {
  double p, q;
  i64 most_parallel;
  View in_offsets, in_sources;

  DEVICE i64 draw(const Step& step, i64 node, i64 previous, Rng& rng) const {
    const i64 start = step.indptr[node], end = step.indptr[node + 1], degree = end - start;
    const double near = least(least(p, q), 1.0), back = near / p, far = near / q;
    const double low = least(near, far), high = greatest(near, far);
    const bool is_back_apart = back > high && !step.masses && most_parallel < degree;
    const bool may_race = degree > SHORT_ROW && greatest(greatest(p, q), 1.0) > EXTREME * near;
    const i64 in_degree = may_race && q > 1 ? in_offsets[previous + 1] - in_offsets[previous] : degree;
    const bool lists_back = may_race && p < least(q, 1.0), lists_near = in_degree < degree;
    const i64 patience = lists_back ? FEW_TRIALS : lists_near ? FEW_TRIALS + in_degree : 32 + degree;
    for (i64 failures = 0; failures <= patience; ++failures) {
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
    i64 edge = -1;
    if (lists_back) edge = race_listed(step, node, previous, false, lists_near ? FEW_TRIALS + in_degree : degree, rng);
    if (edge < 0 && lists_near) edge = race_listed(step, node, previous, true, degree, rng);
    return edge < 0 ? race_whole_row(step, start, end, previous, rng) : edge;
  }

  // Returns -1 if it gives up.
  DEVICE i64 race_listed(const Step& step, i64 node, i64 previous, bool lists_near, i64 trials, Rng& rng) const {
    const i64 start = step.indptr[node], end = step.indptr[node + 1];
    Leader leader{start, infinity()};
    leader.enter(step, node, previous, -log(p), rng);
    const i64 last = lists_near ? least(in_offsets[previous + 1], in_sources.len) : 0;
    for (i64 at = greatest(0LL, in_offsets[previous]); at < last; ++at) {
      const i64 next = in_sources[at];
      if (next == previous || !step.contains(node, next)) continue;
      const i64 copies = step.first_to(next, previous + 1) - step.first_to(next, previous);
      leader.enter(step, node, next, -log(double(copies)), rng);
    }

    const double log_factor = lists_near || q < 1 ? -log(q) : 0.0, log_total = step.log_total(start, end, rng);
    double time = 0;
    for (i64 trial = 0; trial < trials; ++trial) {
      time -= log(rng.unit());
      if (log(time) - log_total - log_factor > leader.log_time) return leader.edge;
      const i64 edge = step.draw(start, end, rng), next = step.destination(edge);
      if (next == previous) continue;
      if (!lists_near && rng.unit() < least(q, 1 / q)) return edge;
      if (step.contains(next, previous) == (!lists_near && q > 1)) return edge;
    }
    return -1;
  }

  DEVICE i64 race_whole_row(const Step& step, i64 start, i64 end, i64 previous, Rng& rng) const {
    Leader leader{start, infinity()};
    for (i64 edge = start; edge < end; ++edge) {
      const i64 next = step.destination(edge);
      const double factor = next == previous ? -log(p) : step.contains(next, previous) ? 0.0 : -log(q);
      leader.challenge(edge, step.weights ? log(step.weights.real(edge)) : 0.0, factor, rng);
    }
    return leader.edge;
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
