//! Tests many pairs at once for being edges, and counts a relation's distinct pairs.
//!
//! Most pairs that are tested are not edges. A Bloom filter with one byte for each edge rejects all
//! but a few percent of those, in one cache miss. The rest go to binary searches of the sorted
//! rows, which are interleaved so that their cache misses overlap.

use std::hint::select_unpredictable;

use super::csr::Span;
use super::out_edges::OutEdgesView;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve};
use crate::runtime::simd::prefetch;
use crate::runtime::stored::stored;

/// Rows per task of the build. Each block gets a spare word, so that no two tasks write to one
/// word.
const BLOCK: usize = 4096;

/// Counts of a relation's pairs of nodes, in which parallel edges count once.
#[derive(Clone, Copy, Default)]
pub(crate) struct Census {
    /// Distinct (source, destination) pairs, and those among them whose two ids are equal.
    pub(crate) pairs: usize,
    pub(crate) loops: usize,
    /// The most edges that one pair has.
    pub(crate) most_parallel: usize,
}

pub(crate) struct Pairs {
    pub(crate) census: Census,
    /// The Bloom filter. Each row uses the bytes at about the same positions as its edges.
    filter: Buffer<u64>,
}

stored!(Census { pairs, loops, most_parallel });
stored!(Pairs { census, filter });

/// A search for one pair.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    source: usize,
    destination: usize,
    pub(crate) found: bool,
}

impl Query {
    #[inline(always)]
    pub(crate) fn new(source: usize, destination: usize) -> Self {
        Self { source, destination, found: false }
    }
}

/// The state of a [`Query`] that is still open.
#[derive(Clone, Copy)]
pub(crate) struct Search {
    query: usize,
    /// The range still to be searched. It holds the pair's last edge, if there is one.
    window: Span,
    word: usize,
    bits: u64,
}

/// The word of the filter that holds a pair, and its four bits there.
#[inline(always)]
fn place(source: usize, row: Span, destination: usize) -> (usize, u64) {
    let hash =
        (destination as u64 ^ (source as u64).rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = (hash ^ (hash >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    let offset = ((u128::from(hash) * row.len() as u128) >> 64) as usize;
    let bits =
        [14, 20, 26, 32].into_iter().fold(0, |bits, shift| bits | 1 << ((hash >> shift) % 64));
    ((row.start + offset) / 8 + source / BLOCK, bits)
}

impl Pairs {
    pub(crate) fn new<W: Id>(rows: OutEdgesView<'_, W>) -> Result<Self> {
        let num_rows = rows.indptr.len() - 1;
        let first_word =
            |block: usize| rows.indptr[num_rows.min(block * BLOCK)].index() / 8 + block;
        let mut parts = memory::filled(num_rows.div_ceil(BLOCK), Census::default())?;
        let mut filter = Buffer::<u64>::new(first_word(parts.len()))?;
        let mut rest = &mut filter[..];
        let tasks = parts.iter_mut().enumerate().map(|(block, census)| {
            (block, census, carve(&mut rest, first_word(block + 1) - first_word(block)))
        });
        parallel::for_each(tasks, |(block, part, words)| {
            let (mut census, first) = (Census::default(), first_word(block));
            words.fill(0);
            let mut pace = Pace::default();
            for source in block * BLOCK..num_rows.min((block + 1) * BLOCK) {
                let row = rows.span(source);
                for run in rows.edges[row.range()].chunk_by(|a, b| a[0] == b[0]) {
                    pace.advance(1)?;
                    let (word, bits) = place(source, row, run[0][0].index());
                    words[word - first] |= bits;
                    census.pairs += 1;
                    census.loops += usize::from(run[0][0].index() == source);
                    census.most_parallel = census.most_parallel.max(run.len());
                }
            }
            *part = census;
            Ok(())
        })?;
        let census = parts.into_iter().fold(Census::default(), |all, part| Census {
            pairs: all.pairs + part.pairs,
            loops: all.loops + part.loops,
            most_parallel: all.most_parallel.max(part.most_parallel),
        });
        Ok(Self { census, filter })
    }

    /// Sets `found` in each query that is an edge. The queries must be fresh, and `rows` must be
    /// the index that `self` was built from. `open` is scratch space.
    pub(crate) fn find_all<W: Id>(
        &self,
        rows: OutEdgesView<'_, W>,
        queries: &mut [Query],
        open: &mut Vec<Search>,
    ) {
        let filter = &self.filter[..];
        queries.iter().for_each(|query| rows.prefetch_span(query.source));
        open.clear();
        open.extend(queries.iter().enumerate().map(
            |(query, &Query { source, destination, .. })| {
                let window = rows.span(source);
                let (word, bits) = place(source, window, destination);
                prefetch(filter, word);
                Search { query, window, word, bits }
            },
        ));
        open.retain(|search| {
            filter[search.word] & search.bits == search.bits && search.window.len() > 0
        });

        let middle = |window: Span| window.start + window.len() / 2;
        open.iter().for_each(|search| prefetch(rows.edges, middle(search.window)));
        while !open.is_empty() {
            let mut left = 0;
            for turn in 0..open.len() {
                let mut search = open[turn];
                let (query, window) = (&mut queries[search.query], &mut search.window);
                let (at, is_last) = (middle(*window), window.len() == 1);
                let probed = rows.edges[at][0].index();
                query.found = probed == query.destination;
                window.start = select_unpredictable(probed <= query.destination, at, window.start);
                window.end = select_unpredictable(probed <= query.destination, window.end, at);
                prefetch(rows.edges, middle(*window));
                open[left] = search;
                left += usize::from(!is_last & !query.found);
            }
            open.truncate(left);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::cpu::out_edges::tests::random;

    fn searches_agree_with_a_set<W: Id>()
    where
        [W; 2]: bytemuck::Pod,
    {
        let (index, edges) = random::<W>();
        let (rows, set) = (index.rows(), edges.into_iter().collect::<HashSet<_>>());
        let pairs = Pairs::new(rows).unwrap();
        let mut queries: Vec<_> = (0..300 * 300).map(|at| Query::new(at / 300, at % 300)).collect();
        pairs.find_all(rows, &mut queries, &mut Vec::new());
        for Query { source, destination, found } in queries {
            assert_eq!(found, set.contains(&(source, destination)));
            assert_eq!(found, rows.between(source, destination).len() > 0);
        }
        assert_eq!(pairs.census.pairs, set.len());
        assert_eq!(pairs.census.loops, set.iter().filter(|(u, v)| u == v).count());
    }

    #[test]
    fn searches_agree_with_a_set_at_both_widths() {
        searches_agree_with_a_set::<i32>();
        searches_agree_with_a_set::<i64>();
    }
}
