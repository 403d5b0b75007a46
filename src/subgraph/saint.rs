//! GraphSAINT's normalisation (Zeng et al., 2020), with the formulas and the limits that PyG uses.
//!
//! A node or an edge that is often in a subgraph would count for too much. So many subgraphs are
//! drawn before training, and each node and edge is weighed by how rarely it was in one.

use tch::{Kind, Tensor};

use crate::cpu::order;
use crate::graph::Graph;
use crate::primitives::ids::host_copy;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;
use crate::runtime::tensor::Array;

/// What stands for the count of a node that was never drawn, and for the factor of its edges.
const NEVER: f64 = 0.1;
/// The greatest factor of an edge.
const MOST: f64 = 1e4;

impl Graph {
    /// The subgraph on some nodes that may repeat: those nodes, ascending; their edges, as two rows
    /// with the destinations first; and the edges' ids. All are int64.
    pub(crate) fn sorted_subgraph(&self, nodes: &Tensor) -> Result<(Tensor, Tensor, Tensor)> {
        self.ensure_plain("GraphSAINT needs a plain one")?;
        let nodes = Array::new("nodes", nodes)?;
        let count = self.nodes[0].count;
        nodes.ids()?.ensure_below("nodes", count, "nodes").map_err(Error::index_as_invalid)?;
        let nodes = order::distinct(nodes.ids()?, count)?.into_tensor()?;
        let sub = self.subgraph(&nodes)?;
        let (mut ends, ids) = (host_copy(&sub.edge_index)?, host_copy(&sub.edge_ids)?);
        let (sources, destinations) = ends.split_at_mut(ids.len());
        sources.swap_with_slice(destinations);
        Ok((nodes, ends.into_shaped(Kind::Int64, &[2, ids.len() as i64])?, ids.into_tensor()?))
    }

    /// How many of the subgraphs on these lists of nodes have each node, and each edge id.
    pub(crate) fn count_in_subgraphs(&self, lists: &[Tensor]) -> Result<(Tensor, Tensor)> {
        self.ensure_plain("GraphSAINT needs a plain one")?;
        let mut nodes = Buffer::<i64>::zeroed(self.nodes[0].count)?;
        let mut edges = Buffer::<i64>::zeroed(self.relations[0].num_edges)?;
        for list in lists {
            let (members, _, edge_ids) = self.sorted_subgraph(list)?;
            for (counts, ids) in [(&mut nodes[..], members), (&mut edges[..], edge_ids)] {
                let ids = Array::vector("ids", &ids)?;
                let ids = ids.ids()?;
                ids.ensure_below("ids", counts.len(), "ids")?;
                (0..ids.len()).for_each(|at| counts[ids.get(at).index()] += 1);
            }
        }
        Ok((nodes.into_tensor()?, edges.into_tensor()?))
    }

    /// From the counts over `num_samples` subgraphs: the factor of each node's loss, and that of
    /// each edge's message. The latter is the count of the edge's destination over its own.
    pub(crate) fn saint_norms(
        &self,
        (node_counts, edge_counts): (&Tensor, &Tensor),
        num_samples: i64,
    ) -> Result<(Tensor, Tensor)> {
        self.ensure_plain("GraphSAINT needs a plain one")?;
        let (nodes, edges) = (host_copy(node_counts)?, host_copy(edge_counts)?);
        let destinations = host_copy(&self.edges(0)?.1)?;
        ensure!(
            (nodes.len(), edges.len()) == (self.nodes[0].count, destinations.len()),
            "there must be a count for each node and for each edge"
        );
        let of_nodes = floats(&nodes, |_, count| {
            num_samples as f64 / (count as f64).max(NEVER) / nodes.len() as f64
        });
        let of_edges = floats(&edges, |edge, count| {
            let factor = nodes[destinations[edge].index()] as f64 / count as f64;
            if factor.is_nan() { NEVER } else { factor.min(MOST) }
        });
        Ok((of_nodes?, of_edges?))
    }
}

fn floats(counts: &[i64], value: impl Fn(usize, i64) -> f64 + Sync) -> Result<Tensor> {
    let mut values = Buffer::<f32>::new(counts.len())?;
    parallel::zip_chunks(counts, &mut values, |first, counts, values| {
        for (at, (out, &count)) in (first..).zip(values.iter_mut().zip(counts)) {
            *out = value(at, count) as f32;
        }
        Ok(())
    })?;
    values.into_shaped(Kind::Float, &[counts.len() as i64])
}
