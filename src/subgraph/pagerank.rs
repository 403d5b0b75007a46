//! The nodes that matter most to each seed, by personalised PageRank.

use bytemuck::Pod;
use tch::{Kind, Tensor};

use crate::cpu::pagerank::{Leaving, PageRank};
use crate::graph::Graph;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::Id;
use crate::runtime::memory;
use crate::runtime::tensor::{Array, TensorId};

/// How personalised PageRank is approximated.
#[derive(Clone, Debug)]
pub struct PageRankOptions {
    pub(crate) alpha: f64,
    pub(crate) epsilon: f64,
    pub(crate) weight: Option<String>,
}

impl Default for PageRankOptions {
    fn default() -> Self {
        Self { alpha: 0.15, epsilon: 1e-4, weight: None }
    }
}

impl PageRankOptions {
    /// The defaults: `alpha` 0.15, `epsilon` 0.0001 and no weights.
    pub fn new() -> Self {
        Self::default()
    }

    /// The chance that the walk goes back to its seed at each step.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// Pushing ends when each node's residual is below this times its number of out-edges.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Names the edge attribute to step in proportion to. In a type that lacks it, an edge weighs
    /// 1.
    pub fn weight(self, name: impl Into<String>) -> Self {
        Self { weight: Some(name.into()), ..self }
    }
}

impl Graph {
    /// `(nodes, scores)`: a row for each seed, with the `k` nodes that a walk from it along
    /// out-edges visits most. They come best first, padded with -1 and 0. It runs on the CPU.
    ///
    /// ```
    /// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
    /// # use graphbolt::{Graph, GraphOptions, PageRankOptions};
    /// let graph = Graph::from_edges(&ids(&[0, 1, 3]), &ids(&[1, 2, 0]), GraphOptions::new())?;
    /// let (nodes, _) = graph.personalized_pagerank(&ids(&[0]), 4, &PageRankOptions::new())?;
    /// assert_eq!(nodes.get(0), ids(&[0, 1, 2, -1]));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn personalized_pagerank(
        &self,
        seeds: &Tensor,
        k: i64,
        options: &PageRankOptions,
    ) -> Result<(Tensor, Tensor)> {
        self.ensure_plain("give the seeds by node type")?;
        Ok(self.typed_personalized_pagerank(&[Some(seeds)], k, options)?.swap_remove(0))
    }

    /// The same over the edges of all types, with the `k` best nodes of each node type. The rows go
    /// through the seeds of each node type in turn.
    pub fn typed_personalized_pagerank(
        &self,
        seeds: &[Option<&Tensor>],
        k: i64,
        options: &PageRankOptions,
    ) -> Result<Vec<(Tensor, Tensor)>> {
        let PageRankOptions { alpha, epsilon, .. } = *options;
        ensure!(k >= 0, "k must be 0 or more, not {k}");
        // The work grows as `1 / alpha`, even on the smallest graph.
        ensure!((1e-4..=1.0).contains(&alpha), "alpha must be from 0.0001 to 1, not {alpha}");
        ensure!(epsilon.is_normal() && epsilon > 0.0, "epsilon must be positive, not {epsilon}");
        self.ensure_entry_per_node_type(seeds.len())?;
        self.ensure_on_cpu("personalized_pagerank", seeds.iter().flatten().copied())?;
        self.ensure_edge_attribute(options.weight.as_deref())?;
        match (self.is_huge(), self.is_wide()?.1) {
            (true, _) => self.best_by_pagerank::<i64, i64>(seeds, k, options),
            (false, true) => self.best_by_pagerank::<i32, i64>(seeds, k, options),
            (false, false) => self.best_by_pagerank::<i32, i32>(seeds, k, options),
        }
    }

    fn best_by_pagerank<W: Id, I: TensorId>(
        &self,
        seeds: &[Option<&Tensor>],
        k: i64,
        PageRankOptions { alpha, epsilon, weight }: &PageRankOptions,
    ) -> Result<Vec<(Tensor, Tensor)>>
    where
        [W; 2]: Pod,
    {
        let (mut firsts, mut numbers, mut total) = (Vec::new(), Vec::new(), 0_usize);
        for (at, (seeds, nodes)) in seeds.iter().zip(&self.nodes).enumerate() {
            if let Some(seeds) = seeds {
                let array = Array::vector("seeds", seeds)?;
                let ids = array.ids()?;
                let checked = ids.ensure_below("seeds", nodes.count, "nodes");
                checked.map_err(|error| self.about_nodes(at, Error::index_as_invalid(error)))?;
                memory::extend(&mut numbers, 0..ids.len(), |at| total + ids.get(at) as usize)?;
            }
            firsts.push(total);
            total = total.saturating_add(nodes.count);
        }
        i64::ensure_holds(total, "nodes of all types")?;

        let mut indexes = Vec::new();
        for relation in &self.relations {
            let edges = relation.out_edges::<W>()?;
            indexes.push((relation.out_weights(edges.rows(), weight.as_deref())?, edges));
        }
        let mut leaving = Vec::from_iter(self.nodes.iter().map(|_| Vec::new()));
        for ((weights, edges), (source, destination)) in indexes.iter().zip(self.ends()) {
            let weights = weights.as_deref();
            leaving[source].push(Leaving { rows: edges.rows(), weights, destination });
        }
        let ranking = PageRank { leaving, firsts, alpha: *alpha, epsilon: *epsilon };
        let shape = [numbers.len() as i64, k];
        let tensors = ranking.top::<I>(&numbers, k as usize)?.into_iter().map(|(nodes, scores)| {
            Ok((nodes.into_shaped(I::KIND, &shape)?, scores.into_shaped(Kind::Float, &shape)?))
        });
        tensors.collect()
    }
}
