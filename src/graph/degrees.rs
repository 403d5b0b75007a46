//! The number of edges at each node.

use tch::Tensor;

use super::Graph;
use super::direction::Direction;
use crate::cuda;
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{Id, with_ids};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::in_pieces;
use crate::runtime::simd::prefetch;
use crate::runtime::tensor::Array;

impl Graph {
    /// For each node at one end of an edge type, how many of those edges a sampler in `direction`
    /// can draw from. With `Both`, a self-loop counts once.
    pub fn degrees(&self, direction: Direction, edge_type: usize) -> Result<Tensor> {
        let edges = self.relation(edge_type)?;
        ensure!(
            direction != Direction::Both || edges.source == edges.destination,
            "'{}' joins two node types, so ask for the direction 'in' or 'out'",
            edges.name
        );
        edges.ensure_valid()?;
        let lengths = |indptr: &Tensor| indptr.f_diff(1, 0, None::<Tensor>, None::<Tensor>);
        if direction == Direction::In {
            return Ok(lengths(&edges.indptr)?);
        }
        if cuda::is_cuda(&edges.indptr) {
            return Ok(lengths(&edges.turned(direction, None)?.indptr)?);
        }
        ids::ensure_offsets(&edges.indptr, edges.num_edges)?;
        ids::ensure_below("indices", &edges.indices, edges.num_sources, "nodes")?;
        let (indptr, sources) =
            (Array::vector("indptr", &edges.indptr)?, Array::vector("indices", &edges.indices)?);
        let (indptr, sources, mut degrees) =
            (indptr.ids()?, sources.ids()?, Buffer::<i64>::zeroed(edges.num_sources)?);
        let counts = &mut degrees[..];
        with_ids!(|sources| {
            in_pieces(0..sources.len(), |piece| {
                for at in piece {
                    sources.get(at + 32).inspect(|later| prefetch(counts, later.index()));
                    counts[sources[at].index()] += 1;
                }
                Ok(())
            })?;
            in_pieces(0..if direction == Direction::Both { counts.len() } else { 0 }, |nodes| {
                for node in nodes {
                    let row = &sources[indptr.get(node).index()..indptr.get(node + 1).index()];
                    counts[node] +=
                        row.iter().filter(|source| source.index() != node).count() as i64;
                }
                Ok(())
            })
        })?;
        ids::converted(&degrees.into_tensor()?, edges.indptr.f_kind()?)
    }
}
