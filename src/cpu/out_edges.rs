//! A relation's out-edges, sorted by destination within each row: the index behind walks and
//! behind "is this an edge?".
//!
//! A destination and its edge id lie side by side, so a step of a walk costs one cache miss.

use std::hint::select_unpredictable;

use super::csr::{self, Span};
use super::group::{Grouped, group_by_row};
use super::id::{Id, Ids, with_ids};
use super::simd::{prefetch, prefetch_run};
use crate::memory::Buffer;
use crate::{Result, parallel};

/// `W` is `i32` whenever the graph fits in it, whatever the width of its ids.
pub(crate) struct OutEdges<W> {
    indptr: Buffer<W>,
    edges: Buffer<[W; 2]>,
}

/// A borrowed [`OutEdges`].
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a, W> {
    pub(crate) indptr: &'a [W],
    /// `[destination, edge id]`.
    pub(crate) edges: &'a [[W; 2]],
}

/// What parallel edges make of a relation.
#[derive(Clone, Copy, Default)]
pub(crate) struct Census {
    /// Distinct (source, destination) pairs, and those among them whose two ids are equal.
    pub(crate) pairs: usize,
    pub(crate) loops: usize,
    /// The most edges that one pair has.
    pub(crate) most_parallel: usize,
}

impl<W: Id> OutEdges<W>
where
    [W; 2]: bytemuck::Pod,
{
    /// Transposes valid in-edges. The sort is stable, and they come by destination.
    pub(crate) fn new(
        indptr: Ids<'_>,
        sources: Ids<'_>,
        ids: Option<Ids<'_>>,
        num_sources: usize,
    ) -> Result<Self> {
        let destinations: Buffer<W> = with_ids!(|indptr| csr::expand(indptr))?;
        let destinations = &destinations[..];
        let edge =
            |at: usize| ([destinations[at], W::of(ids.map_or(at, |ids| ids.get(at) as usize))], ());
        let Grouped { indptr, first: edges, .. } =
            with_ids!(|sources| group_by_row(("indices", sources), (num_sources, "nodes"), edge))?;
        Ok(Self { indptr, edges })
    }

    pub(crate) fn rows(&self) -> Rows<'_, W> {
        Rows { indptr: &self.indptr, edges: &self.edges }
    }
}

/// A search for one pair.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    source: usize,
    destination: usize,
    /// Holds the pair's last edge, if it has one.
    window: Span,
    pub(crate) found: bool,
}

impl Query {
    #[inline(always)]
    pub(crate) fn new(source: usize, destination: usize) -> Self {
        Self { source, destination, window: Span { start: 0, end: 0 }, found: false }
    }
}

impl<W: Id> Rows<'_, W> {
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

    /// Sets each query's `found`. The binary searches take turns, so that their misses overlap.
    pub(crate) fn find_all(&self, queries: &mut [Query], open: &mut Vec<usize>) {
        /// A window of this many edges is scanned.
        const NARROW: usize = 16;

        let ask = |window: Span| match window.len() {
            0..=NARROW => prefetch_run(self.edges, window.start, window.len(), 4),
            len => prefetch(self.edges, window.start + len / 2),
        };
        queries.iter().for_each(|query| self.prefetch_span(query.source));
        open.resize(queries.len(), 0);
        let mut left = 0;
        for (at, query) in queries.iter_mut().enumerate() {
            query.window = self.span(query.source);
            ask(query.window);
            open[left] = at;
            left += usize::from(query.window.len() > NARROW);
        }
        while left > 0 {
            for turn in 0..std::mem::take(&mut left) {
                let Query { window, destination, .. } = &mut queries[open[turn]];
                let middle = window.start + window.len() / 2;
                let is_later = self.edges[middle][0].index() <= *destination;
                window.start = select_unpredictable(is_later, middle, window.start);
                window.end = select_unpredictable(is_later, window.end, middle);
                ask(*window);
                open[left] = open[turn];
                left += usize::from(window.len() > NARROW);
            }
        }
        for query in queries {
            let (window, destination) = (query.window, W::of(query.destination));
            // A full window, which reads on into later rows, has no branch on its length.
            query.found = match self.edges[window.start..].first_chunk::<NARROW>() {
                Some(edges) => (0..NARROW).fold(false, |found, at| {
                    found | ((edges[at][0] == destination) & (at < window.len()))
                }),
                None => self.edges[window.range()].iter().any(|edge| edge[0] == destination),
            };
        }
    }

    pub(crate) fn census(&self) -> Result<Census> {
        const ROWS: usize = 4096;

        let num_rows = self.indptr.len() - 1;
        let mut parts = vec![Census::default(); num_rows.div_ceil(ROWS)];
        parallel::for_each(parts.iter_mut().enumerate(), |(part, census)| {
            for row in part * ROWS..num_rows.min((part + 1) * ROWS) {
                for run in self.edges[self.span(row).range()].chunk_by(|a, b| a[0] == b[0]) {
                    census.pairs += 1;
                    census.loops += usize::from(run[0][0].index() == row);
                    census.most_parallel = census.most_parallel.max(run.len());
                }
            }
            Ok(())
        })?;
        Ok(parts.into_iter().fold(Census::default(), |all, part| Census {
            pairs: all.pairs + part.pairs,
            loops: all.loops + part.loops,
            most_parallel: all.most_parallel.max(part.most_parallel),
        }))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::cpu::rng::Key;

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

    fn searches_agree_with_a_set<W: Id>()
    where
        [W; 2]: bytemuck::Pod,
    {
        let (index, edges) = random::<W>();
        let pairs: std::collections::HashSet<_> = edges.iter().copied().collect();
        let mut queries: Vec<_> = (0..300 * 300).map(|at| Query::new(at / 300, at % 300)).collect();
        index.rows().find_all(&mut queries, &mut Vec::new());
        for Query { source, destination, found, .. } in queries {
            assert_eq!(found, pairs.contains(&(source, destination)));
            assert_eq!(found, index.rows().between(source, destination).len() > 0);
        }
        let census = index.rows().census().unwrap();
        assert_eq!(
            (census.pairs, census.loops),
            (pairs.len(), pairs.iter().filter(|(u, v)| u == v).count())
        );
    }

    #[test]
    fn searches_agree_with_a_set_at_both_widths() {
        searches_agree_with_a_set::<i32>();
        searches_agree_with_a_set::<i64>();
    }
}
