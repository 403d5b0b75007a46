//! A table that is only appended to, in chunks that its versions share.

use std::sync::Arc;

use tch::Tensor;

use crate::primitives::ids;
use crate::runtime::error::Result;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::{Array, Shared};

/// Chunks are merged up to so many rows. That keeps them few, and a merge quick.
const MOST_MERGED: usize = 1 << 16;

#[derive(Clone, Default)]
pub(super) struct Chunks {
    list: Vec<Arc<Chunk>>,
    /// The number of rows.
    pub(super) len: usize,
}

struct Chunk {
    rows: std::ops::Range<usize>,
    columns: Vec<Shared>,
}

impl Chunks {
    /// Appends `len` rows. Nothing else may write to the `columns`.
    pub(super) fn push(&mut self, len: usize, columns: Vec<Tensor>) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        let (mut start, end, mut kept) = (self.len, self.len + len, self.list.len());
        for earlier in self.list.iter().rev() {
            if earlier.rows.len() >= 2 * (end - start) || end - earlier.rows.start > MOST_MERGED {
                break;
            }
            (start, kept) = (earlier.rows.start, kept - 1);
        }
        let merged = self.list.split_off(kept);
        let join = |(at, last): (usize, Tensor)| match merged.is_empty() {
            true => Ok(last.into()),
            false => {
                let parts = merged.iter().map(|chunk| &*chunk.columns[at]).chain([&last]);
                ids::joined(&Vec::from_iter(parts)).map(Shared::from)
            }
        };
        let columns = columns.into_iter().enumerate().map(join).collect::<Result<_>>()?;
        self.list.push(Arc::new(Chunk { rows: start..end, columns }));
        self.len = end;
        Ok(())
    }

    /// `earlier`, followed by all of one column. It is not copied if there are no rows.
    pub(super) fn after(&self, earlier: &Tensor, column: usize) -> Result<Tensor> {
        let parts = [earlier].into_iter().chain(self.list.iter().map(|it| &*it.columns[column]));
        if self.len == 0 {
            Ok(earlier.shallow_clone())
        } else {
            ids::joined(&Vec::from_iter(parts))
        }
    }

    /// One column, from the row `first` on, which exists.
    pub(super) fn column(&self, column: usize, first: usize) -> Result<Tensor> {
        let part = |Chunk { rows, columns }: &Chunk| match first.checked_sub(rows.start) {
            None | Some(0) => Ok(columns[column].shallow_clone()),
            Some(skip) => columns[column].f_narrow(0, skip as i64, (rows.len() - skip) as i64),
        };
        let parts = self.list[self.chunk_of(first)..].iter().map(|chunk| part(chunk));
        match &parts.collect::<Result<Vec<_>, _>>()?[..] {
            [only] => Ok(only.shallow_clone()),
            parts => ids::joined(parts),
        }
    }

    fn chunk_of(&self, row: usize) -> usize {
        self.list.partition_point(|chunk| chunk.rows.end <= row)
    }

    /// The valid `rows` of the vector `earlier` followed by a column that has one value a row.
    pub(super) fn take(
        &self,
        (earlier, column): (&Tensor, usize),
        rows: &Tensor,
    ) -> Result<Tensor> {
        let (earlier, rows) = (Array::strided("time", earlier)?, Array::vector("nodes", rows)?);
        let chunks = self.list.iter().map(|chunk| Array::new("time", &chunk.columns[column]));
        let (chunks, size) = (chunks.collect::<Result<Vec<_>>>()?, earlier.item_size());
        let (mut taken, mut pace) = (Buffer::<u8>::new(rows.len() * size)?, Pace::default());
        for (at, out) in taken.chunks_mut(size).enumerate() {
            let row = rows.ids()?.get(at) as usize;
            let (values, place) = match row.checked_sub(earlier.len()) {
                None => (&earlier, row * earlier.stride()),
                Some(row) => {
                    let chunk = self.chunk_of(row);
                    (&chunks[chunk], row - self.list[chunk].rows.start)
                }
            };
            out.copy_from_slice(&values.bytes()[place * size..][..size]);
            pace.advance(1)?;
        }
        taken.into_tensor_of(earlier.dtype(), &[rows.len() as i64])
    }
}
