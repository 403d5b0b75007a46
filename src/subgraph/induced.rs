//! The induced subgraph: take every in-edge of the nodes, and keep those that start at one of them.

use tch::Tensor;

use crate::cpu::relabel::Relabeler;
use crate::graph::Graph;
use crate::neighbor::results::Neighbors;
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::tensor::{Array, TensorId};
use crate::runtime::{id, parallel};

impl Graph {
    /// For each edge type, `(edge_index, edge_ids)` of every edge among `nodes`. It runs on the CPU.
    ///
    /// `nodes` has a list for each node type, and `edge_index` has two rows of positions in those
    /// lists. Each occurrence of a repeated node gets the node's in-edges, and its out-edges start
    /// at the first occurrence.
    ///
    /// ```
    /// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
    /// # use graphbolt::{Graph, GraphOptions};
    /// let graph = Graph::from_edges(&ids(&[0, 1, 2]), &ids(&[1, 2, 0]), GraphOptions::new())?;
    /// let (edge_index, edge_ids) = graph.induced_edges(&[&ids(&[2, 1])])?.remove(0);
    /// assert_eq!((edge_index, edge_ids), (ids(&[1, 0]).view([2, 1]), ids(&[1])));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn induced_edges(&self, nodes: &[&Tensor]) -> Result<Vec<(Tensor, Tensor)>> {
        let (given, types) = (nodes.len(), self.nodes.len());
        ensure!(given == types, "nodes has {given} lists, but there are {types} node types");
        let seeds = memory::collect(nodes.iter().copied().map(Some))?;
        let in_edges = self.typed_in_subgraph(&seeds)?;
        let keep = |(edges, (source, _)): (&Neighbors, (usize, usize))| match self.is_wide()?.1 {
            true => starting_at::<i64>(nodes[source], edges),
            false => starting_at::<i32>(nodes[source], edges),
        };
        in_edges.iter().zip(self.ends()).map(keep).collect()
    }
}

/// Those of `edges` that start at one of `sources`.
fn starting_at<I: TensorId>(sources: &Tensor, edges: &Neighbors) -> Result<(Tensor, Tensor)> {
    let sources = Array::vector("nodes", sources)?.ids()?.convert::<I>()?;
    let bounds = id::bounds(&sources).unwrap_or_default();
    let indices = Array::vector("indices", &edges.indices)?;
    let mut relabeler = Relabeler::new(sources, bounds);
    relabeler.relabel(&mut [])?; // Builds the table of `sources`.
    // The position of each edge's source in `sources`, or -1.
    let rows = relabeler.numbers(indices.ids_as::<I>()?)?;

    let mut kept: Vec<i64> = Vec::new();
    parallel::in_pieces(0..rows.len(), |piece| {
        memory::reserve(&mut kept, piece.len())?;
        kept.extend(piece.filter(|&at| rows[at].wide() >= 0).map(|at| at as i64));
        Ok(())
    })?;
    let indptr = Array::vector("indptr", &edges.indptr)?;
    let (indptr, count, mut column) = (indptr.ids()?, kept.len(), 0);
    let mut ends = Buffer::<I>::new(2 * count)?;
    parallel::in_pieces(0..count, |piece| {
        for at in piece {
            while indptr.get(column + 1) <= kept[at] {
                column += 1;
            }
            (ends[at], ends[count + at]) = (rows[kept[at] as usize], I::of(column));
        }
        Ok(())
    })?;
    let kept = Buffer::copy_of(&kept)?.into_tensor()?;
    Ok((ends.into_shaped(I::KIND, &[2, count as i64])?, index_select(&edges.edge_ids, &kept)?))
}
