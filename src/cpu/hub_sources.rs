//! Finds the edges from one source in a long row, without reading the row.
//!
//! Each long row has a hash table of its edges, keyed by their sources. A counting sort puts the
//! edges in buckets, so any number of parallel edges fit, and they stay in the row's order.

use super::csr::Span;
use super::long_rows::LongRows;
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, carve, in_pieces};
use crate::runtime::rng::Key;
use crate::runtime::stored::stored;

/// Looking up one source costs about as much as reading this many edges.
pub(crate) const LOOKUP_COST: usize = 16;
/// The mean number of edges in a bucket.
const BUCKET: usize = 8;
/// A longer row has no table, since its offsets would not fit in an entry.
const LONGEST: usize = u32::MAX as usize;

pub(crate) struct HubSources {
    rows: LongRows,
    /// For each row: where each of its buckets starts among its entries, and where the last ends.
    starts: Buffer<u32>,
    /// An edge's offset in its row. The bits above those that an offset needs are from the source's
    /// hash, which rules out most other sources without a read of the row.
    entries: Buffer<u32>,
}

/// The table of one row.
#[derive(Clone, Copy)]
pub(crate) struct RowSources<'a> {
    row: Span,
    starts: &'a [u32],
    entries: &'a [u32],
}

/// The bits of an entry that hold the offset, in a row of `len` edges.
#[inline(always)]
fn offset_bits(len: usize) -> u32 {
    (len.next_power_of_two() - 1) as u32
}

/// The bucket of a source in a row of `len` edges, and the upper bits of its entries.
#[inline(always)]
fn place(source: usize, len: usize) -> (u32, u32) {
    let hash = Key::new(source as u64).bits();
    ((((hash >> 32) * (len / BUCKET) as u64) >> 32) as u32, hash as u32 & !offset_bits(len))
}

stored!(HubSources { rows, starts, entries });

impl HubSources {
    pub(crate) fn new<O: Id, I: Id>(indptr: &[O], indices: &[I]) -> Result<Self> {
        let rows = LongRows::new(indptr, indices.len())?;
        let mut starts = Buffer::new(rows.num_blocks(BUCKET))?;
        let mut entries = Buffer::new(rows.num_edges())?;
        let (mut starts_left, mut entries_left) = (&mut starts[..], &mut entries[..]);
        let tasks = rows.iter().map(|row| {
            let starts = carve(&mut starts_left, row.blocks(BUCKET).len());
            (&indices[row.span.range()], starts, carve(&mut entries_left, row.span.len()))
        });
        parallel::for_each_with(tasks, |places, (sources, starts, entries)| match sources.len() {
            ..=LONGEST => fill_table(sources, starts, entries, places),
            _ => Ok(()),
        })?;
        Ok(Self { rows, starts, entries })
    }

    /// The table of a whole row, if it has one.
    #[inline]
    pub(crate) fn get(&self, span: Span) -> Option<RowSources<'_>> {
        let row = self.rows.around(span)?;
        (row.span.len() == span.len() && span.len() <= LONGEST).then(|| RowSources {
            row: span,
            starts: &self.starts[row.blocks(BUCKET)],
            entries: &self.entries[row.edges()],
        })
    }
}

fn fill_table<I: Id>(
    sources: &[I],
    starts: &mut [u32],
    entries: &mut [u32],
    places: &mut Vec<(u32, u32)>,
) -> Result<()> {
    let len = sources.len();
    places.clear();
    memory::extend(places, 0..len, |at| place(sources[at].index(), len))?;
    parallel::fill_in_pieces(starts, 0)?;
    in_pieces(0..len, |piece| {
        places[piece].iter().for_each(|&(bucket, _)| starts[bucket as usize] += 1);
        Ok(())
    })?;
    in_pieces(1..starts.len(), |piece| {
        piece.for_each(|bucket| starts[bucket] += starts[bucket - 1]);
        Ok(())
    })?;
    // `starts` now has each bucket's end. Filling the buckets from the back moves it to the start.
    in_pieces(0..len, |piece| {
        for offset in piece.map(|done| len - 1 - done) {
            let (bucket, tag) = places[offset];
            starts[bucket as usize] -= 1;
            entries[starts[bucket as usize] as usize] = tag | offset as u32;
        }
        Ok(())
    })
}

impl RowSources<'_> {
    /// The positions of the row's edges from `source`, ascending. `indices` is the whole matrix's.
    #[inline]
    pub(crate) fn edges_from(self, source: usize, indices: Ids<'_>) -> impl Iterator<Item = usize> {
        let ((bucket, tag), bits) = (place(source, self.row.len()), offset_bits(self.row.len()));
        let [start, end] = [0, 1].map(|next| self.starts[bucket as usize + next] as usize);
        let alike = self.entries[start..end].iter().filter(move |&entry| entry & !bits == tag);
        let positions = alike.map(move |entry| self.row.start + (entry & bits) as usize);
        positions.filter(move |&position| indices.get(position) as usize == source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::long_rows::LONG;

    #[test]
    fn a_table_finds_the_edges_that_a_scan_finds() {
        for seed in 0..40 {
            let (mut rng, mut indptr) = (Key::new(seed).stream(0), vec![0_i64]);
            for row in 0..8 {
                let len = [0, LONG - 1, LONG, 2 * LONG, rng.below(3000)][rng.below(5)];
                indptr.push(indptr[row] + len as i64);
            }
            let distinct = [1, 5, 400][rng.below(3)];
            let indices: Vec<_> = (0..indptr[8]).map(|_| rng.below(distinct) as i32).collect();
            let index = HubSources::new(&indptr, &indices).unwrap();
            for span in (0..8).map(|row| Span::of(&indptr, row, indices.len()).unwrap()) {
                assert_eq!(index.get(span).is_some(), span.len() >= LONG);
                let Some(table) = index.get(span) else { continue };
                for source in 0..distinct + 20 {
                    let expected = span.range().filter(|&at| indices[at].index() == source);
                    assert!(table.edges_from(source, Ids::I32(&indices)).eq(expected));
                }
            }
        }
    }
}
