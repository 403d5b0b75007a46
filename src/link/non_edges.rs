//! Pairs of nodes that are not edges.

use bytemuck::Pod;
use tch::Tensor;

use crate::cpu::negative::{Draw, NonEdges, Pool};
use crate::cpu::pairs::Census;
use crate::cuda::{self, Gpu};
use crate::graph::Graph;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::Id;
use crate::runtime::random;
use crate::runtime::tensor::TensorId;

/// Trying more slots than this would take days, so a redundancy that asks for more is refused.
const MAX_SLOTS: f64 = (1_u64 << 40) as f64;

/// Which pairs count as negatives. The default is distinct pairs of edge type 0, without loops.
#[derive(Clone, Copy, Debug)]
pub struct NegativeOptions {
    pub(crate) edge_type: usize,
    pub(crate) exclude_self_loops: bool,
    pub(crate) replace: bool,
    pub(crate) seed: Option<u64>,
}

impl Default for NegativeOptions {
    fn default() -> Self {
        Self { edge_type: 0, exclude_self_loops: true, replace: false, seed: None }
    }
}

impl NegativeOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The edge type whose non-edges are drawn. Edges of other types do not rule a pair out.
    pub fn edge_type(self, edge_type: usize) -> Self {
        Self { edge_type, ..self }
    }

    /// Whether `(u, u)` is left out.
    pub fn exclude_self_loops(self, exclude_self_loops: bool) -> Self {
        Self { exclude_self_loops, ..self }
    }

    /// Whether a pair can come more than once.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Fixes the result, whatever [`set_seed`](crate::set_seed) and torch's generator say.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }
}

#[derive(Clone, Copy)]
enum Request {
    Exactly(usize),
    AtMost { count: usize, trials: usize, redundancy: Option<f64> },
}

impl Graph {
    /// Exactly `count` uniform pairs `(src, dst)` that are not edges, or an error that says how
    /// many there are. Direction counts, and ids of two different node types never make a
    /// self-loop.
    ///
    /// ```
    /// use graphbolt::{Graph, GraphOptions, NegativeOptions};
    /// use tch::Tensor;
    ///
    /// let ids = |values: &[i64]| Tensor::from_slice(values);
    /// let graph = Graph::from_edges(&ids(&[0]), &ids(&[1]), GraphOptions::new())?;
    /// assert_eq!(graph.sample_global_negatives(1, NegativeOptions::new())?, (ids(&[1]), ids(&[0])));
    /// assert!(graph.sample_global_negatives(2, NegativeOptions::new()).is_err());
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn sample_global_negatives(
        &self,
        count: i64,
        options: NegativeOptions,
    ) -> Result<(Tensor, Tensor)> {
        ensure!(count >= 0, "count must be 0 or more, not {count}");
        let edges = self.relation(options.edge_type)?;
        let options = options
            .exclude_self_loops(options.exclude_self_loops && edges.source == edges.destination);
        self.negatives(Request::Exactly(count as usize), options)
    }

    /// DGL's sampler, which can return fewer than `num_samples` pairs even when enough exist.
    ///
    /// It tries `num_samples * (1 + redundancy)` slots, with up to `num_trials` attempts for each.
    /// By default, the expected number of successes is three standard deviations above the number
    /// needed. A pair of equal ids counts as a self-loop, even between two node types.
    pub fn global_uniform_negative_sampling(
        &self,
        num_samples: i64,
        num_trials: i64,
        redundancy: Option<f64>,
        options: NegativeOptions,
    ) -> Result<(Tensor, Tensor)> {
        ensure!(num_samples > 0, "num_samples must be positive, not {num_samples}");
        ensure!(num_trials > 0, "num_trials must be positive, not {num_trials}");
        if let Some(redundancy) = redundancy {
            ensure!(
                redundancy >= 0.0 && num_samples as f64 * redundancy <= MAX_SLOTS,
                "redundancy must be 0 or more, and open at most 2^40 spare slots, not {redundancy}"
            );
        }
        let (count, trials) = (num_samples as usize, num_trials as usize);
        self.negatives(Request::AtMost { count, trials, redundancy }, options)
    }

    fn negatives(&self, request: Request, options: NegativeOptions) -> Result<(Tensor, Tensor)> {
        let relation = self.relation(options.edge_type)?;
        relation.num_pairs("draw negatives from")?;
        if cuda::is_cuda(self.indices()) {
            return self.negatives_on_gpu(request, options);
        }
        match (self.is_huge(), self.is_wide()?.1) {
            (false, false) => self.negatives_of::<i32, i32>(request, options),
            (false, true) => self.negatives_of::<i32, i64>(request, options),
            (true, false) => self.negatives_of::<i64, i32>(request, options),
            (true, true) => self.negatives_of::<i64, i64>(request, options),
        }
    }

    fn negatives_of<W: Id, I: TensorId>(
        &self,
        request: Request,
        options: NegativeOptions,
    ) -> Result<(Tensor, Tensor)>
    where
        [W; 2]: Pod,
    {
        let relation = self.relation(options.edge_type)?;
        let edges = relation.out_edges::<W>()?;
        let index = relation.pairs(edges.rows())?;
        let (pool, draw) = self.plan_negatives(request, options, index.census)?;
        let non_edges = NonEdges { rows: edges.rows(), pairs: &index, pool };
        let (src, dst) = non_edges.ends::<I>(&non_edges.draw(draw)?)?;
        Ok((src.into_tensor()?, dst.into_tensor()?))
    }

    fn negatives_on_gpu(
        &self,
        request: Request,
        options: NegativeOptions,
    ) -> Result<(Tensor, Tensor)> {
        let relation = self.relation(options.edge_type)?;
        let (pool, draw) = self.plan_negatives(request, options, relation.census_for_gpu()?)?;
        let edges = relation.out_edges_for_gpu()?;
        let draw = |gpu: &Gpu| cuda::negative::non_edges(gpu, &edges, pool, draw);
        let pairs = Gpu::run_valid(("the graph", self.indices()), &[], draw)?;
        let (width, kind) = (pool.num_destinations.max(1) as i64, self.kinds()?.1);
        Ok((
            pairs.f_floor_divide_scalar(width)?.f_to_kind(kind)?,
            pairs.f_remainder(width)?.f_to_kind(kind)?,
        ))
    }

    fn plan_negatives(
        &self,
        request: Request,
        options: NegativeOptions,
        census: Census,
    ) -> Result<(Pool, Draw)> {
        let relation = self.relation(options.edge_type)?;
        let pool = Pool {
            census,
            num_sources: relation.num_sources,
            num_destinations: relation.num_destinations,
            exclude_loops: options.exclude_self_loops,
            replace: options.replace,
            key: random::next_key(options.seed),
        };
        let admissible = pool.admissible();
        let draw = match request {
            Request::Exactly(0) => Draw::NOTHING,
            Request::Exactly(count) => {
                ensure!(
                    count <= admissible || (options.replace && admissible > 0),
                    "{count} negatives were asked for, but the graph has {admissible} non-edges{}",
                    if options.exclude_self_loops { " that are not self-loops" } else { "" }
                );
                pool.exactly(count)
            }
            Request::AtMost { .. } if admissible == 0 => Draw::NOTHING,
            Request::AtMost { count, trials, redundancy } => {
                let density = census.pairs as f64 / pool.num_pairs() as f64;
                let redundancy =
                    redundancy.unwrap_or_else(|| default_redundancy(count as f64, density));
                pool.at_most(count, count.max((count as f64 * (1.0 + redundancy)) as usize), trials)
            }
        };
        Ok((pool, draw))
    }
}

/// The redundancy at which `k` successes lie three standard deviations below the mean, in a graph
/// of density `d`. That is `N / k - 1` for the larger root `N` of `f^2 N^2 - f (2k + 9d) N + k^2`,
/// where `f = 1 - d > 0`.
fn default_redundancy(k: f64, d: f64) -> f64 {
    let slots = (2.0 * k + 9.0 * d + (9.0 * d * (4.0 * k + 9.0 * d)).sqrt()) / (2.0 * (1.0 - d));
    (slots / k - 1.0).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::default_redundancy;

    #[test]
    fn the_default_redundancy_has_the_known_values() {
        assert!((default_redundancy(20.0, 0.5) - 2.2).abs() < 1e-9);
        assert!((default_redundancy(10.0, 0.2) - 0.9046).abs() < 1e-4);
        assert_eq!(default_redundancy(7.0, 0.0), 0.0);
    }
}
