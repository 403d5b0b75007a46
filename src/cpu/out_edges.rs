//! A relation's out-edges, sorted by destination within each row. Walks follow this index, and
//! negative sampling searches it to tell whether a pair is an edge.
//!
//! The graph stores in-edges in order of destination, so a stable sort by source leaves every row
//! sorted. A destination and its edge id lie side by side, so one cache miss loads both.

use super::csr::{self, Span};
use super::group::{Grouped, group_by_row};
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids, with_ids};
use crate::runtime::memory::Buffer;
use crate::runtime::simd::prefetch;
use crate::runtime::stored::stored;

/// The index. `W` is `i32` whenever the graph fits in it, whatever the width of the graph's ids.
pub(crate) struct OutEdges<W> {
    indptr: Buffer<W>,
    edges: Buffer<[W; 2]>,
}

stored!(OutEdges<i32> { indptr, edges });
stored!(OutEdges<i64> { indptr, edges });

/// A borrowed [`OutEdges`].
#[derive(Clone, Copy)]
pub(crate) struct OutEdgesView<'a, W> {
    pub(crate) indptr: &'a [W],
    /// `[destination, edge id]`.
    pub(crate) edges: &'a [[W; 2]],
}

impl<W: Id> OutEdges<W>
where
    [W; 2]: bytemuck::Pod,
{
    /// Transposes a valid CSC matrix of in-edges.
    pub(crate) fn new(
        indptr: Ids<'_>,
        sources: Ids<'_>,
        ids: Option<Ids<'_>>,
        num_sources: usize,
    ) -> Result<Self> {
        with_ids!(|indptr| csr::validate(indptr, sources.len()))?;
        let destinations: Buffer<W> = with_ids!(|indptr| csr::expand(indptr))?;
        let destinations = &destinations[..];
        let edge =
            |at: usize| ([destinations[at], W::of(ids.map_or(at, |ids| ids.get(at) as usize))], ());
        let Grouped { indptr, first: edges, .. } =
            with_ids!(|sources| group_by_row(("indices", sources), (num_sources, "nodes"), edge))?;
        Ok(Self { indptr, edges })
    }

    pub(crate) fn rows(&self) -> OutEdgesView<'_, W> {
        OutEdgesView { indptr: &self.indptr, edges: &self.edges }
    }
}

impl<W: Id> OutEdgesView<'_, W> {
    #[inline(always)]
    pub(crate) fn span(&self, node: usize) -> Span {
        Span { start: self.indptr[node].index(), end: self.indptr[node + 1].index() }
    }

    #[inline(always)]
    pub(crate) fn prefetch_span(&self, node: usize) {
        prefetch(self.indptr, node);
    }

    /// The edges from `source` to `destination`.
    pub(crate) fn between(&self, source: usize, destination: usize) -> Span {
        let span = self.span(source);
        let row = &self.edges[span.range()];
        let before = row.partition_point(|edge| edge[0].index() < destination);
        let count = row[before..].partition_point(|edge| edge[0].index() == destination);
        Span { start: span.start + before, end: span.start + before + count }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::runtime::rng::Key;

    /// A directed multigraph of 300 nodes with rows of up to some hundred edges, and its edges.
    pub(crate) fn random<W: Id>() -> (OutEdges<W>, Vec<(usize, usize)>)
    where
        [W; 2]: bytemuck::Pod,
    {
        let mut rng = Key::new(3).stream(0);
        let mut source = || {
            let bound = 1 + rng.below(290);
            rng.below(bound) as i64
        };
        let indptr: Vec<i64> = (0..=300).map(|node| node * 30).collect();
        let sources: Vec<i64> = (0..9000).map(|_| source()).collect();
        let edges = sources.iter().enumerate().map(|(at, &source)| (source as usize, at / 30));
        (OutEdges::new(Ids::I64(&indptr), Ids::I64(&sources), None, 300).unwrap(), edges.collect())
    }
}
