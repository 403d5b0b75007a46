//! A loader's targets as a graph. They are real edges even if the sampled graph lacks them.

use tch::{Kind, Tensor};

use super::inclusive::checked;
use super::negatives::FixedNegatives;
use crate::cpu::csr::Span;
use crate::graph::Graph;
use crate::graph::build::{TypedEdges, TypedNodes};
use crate::graph::relation::Relation;
use crate::primitives::ids;
use crate::runtime::error::Result;
use crate::runtime::id::with_ids;
use crate::runtime::parallel::Pace;
use crate::runtime::rng::Key;

/// The edge attribute that dates the known pairs.
pub(super) const TIME: &str = "time";

impl FixedNegatives<'_> {
    /// The targets as a graph for [`Self::known`], with `times` as its edge attribute `"time"`.
    ///
    /// With `compare` and no times, it also reads all the graph's edges of the targets' type. If
    /// the targets are exactly those, there is nothing to add, and the result is `None`. If those
    /// are undirected, the reverse of each target is added, since a split lists only one direction.
    pub fn index_targets(
        &self,
        (src, dst): (&Tensor, &Tensor),
        times: Option<&Tensor>,
        compare: bool,
    ) -> Result<Option<Graph>> {
        self.ensure_nodes(src, Some(dst))?;
        times.map(|times| checked("times", times)).transpose()?;
        let counts = self.ends.map(|nodes| nodes.count);
        let is_narrow = counts.iter().all(|&count| count <= i32::MAX as usize);
        let kind = if is_narrow { Kind::Int } else { Kind::Int64 };
        let (mut src, mut dst) = (ids::converted(src, kind)?, ids::converted(dst, kind)?);

        if let Some(edges) = self.edges.filter(|_| compare && times.is_none()) {
            if edges.num_edges == src.numel() {
                let (from, to) = edges.edges()?;
                if src.f_equal(&ids::converted(&from, kind)?)?
                    && dst.f_equal(&ids::converted(&to, kind)?)?
                {
                    return Ok(None);
                }
            }
            if edges.source == edges.destination && edges.num_edges > 0 && is_symmetric(edges)? {
                (src, dst) = (ids::joined(&[&src, &dst])?, ids::joined(&[&dst, &src])?);
            }
        }
        let attributes = times.iter().map(|it| (TIME.into(), it.shallow_clone())).collect();
        let edges =
            (("src".into(), "to".into(), "dst".into()), TypedEdges { src, dst, attributes });
        let nodes = ["src", "dst"].into_iter().zip(counts).map(|(name, count)| {
            (name.into(), TypedNodes { count: Some(count as i64), ..Default::default() })
        });
        Graph::from_typed_edges([edges], nodes).map(Some)
    }
}

/// Compares the sum of the edges' 64-bit hashes with that of their reverses, which needs no sort.
fn is_symmetric(edges: &Relation) -> Result<bool> {
    let hash = |from: i64, to: i64| Key::from_bits(from as u64).child(to as u64).bits();
    let view = edges.view(None)?;
    let (indptr, indices) = (view.indptr.ids()?, view.indices.ids()?);
    let (mut balance, mut pace) = (0_u64, Pace::default());
    for to in 0..edges.num_destinations {
        let row = with_ids!(|indptr| Span::of(indptr, to, indices.len()))?;
        pace.advance(row.len() + 1)?;
        for from in row.range().map(|at| indices.get(at)) {
            balance =
                balance.wrapping_add(hash(from, to as i64)).wrapping_sub(hash(to as i64, from));
        }
    }
    Ok(balance == 0)
}
