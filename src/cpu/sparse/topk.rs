//! Picks the `k` best entries of a row, best first.
//!
//! Each entry's weight and position are packed into one integer, with the weight in the upper half.
//! Selecting the least integers then finds the best weights, and a tie goes to the earlier entry.

use crate::cpu::column::Column;
use crate::cpu::csr::Span;
use crate::cpu::order;
use crate::cpu::rows::{Picker, Picks};
use crate::cpu::sample::Scratch;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id::{Ids, with_ids};
use crate::runtime::memory;
use crate::runtime::parallel::Pace;
use crate::runtime::simd::prefetch_run;

pub(crate) struct TopK<'a> {
    pub(crate) k: usize,
    pub(crate) ascending: bool,
    /// The weights, indexed by entry id, and how many there are.
    pub(crate) weights: (Column<'a>, usize),
    /// Absent where an entry's id is its position.
    pub(crate) ids: Option<Ids<'a>>,
}

impl Picker for TopK<'_> {
    fn count(&self, _: usize, span: Span) -> Result<usize> {
        Ok(span.len().min(self.k))
    }

    fn pick(&self, _: usize, span: Span, scratch: &mut Scratch, out: &mut Picks<'_>) -> Result<()> {
        let ((weights, count), ranks) = (self.weights, &mut scratch.ranks);
        ranks.clear();
        memory::reserve(ranks, span.len())?;
        let mut pace = Pace::default();
        for position in span.range() {
            pace.advance(1)?;
            let id = self.ids.map_or(position, |ids| ids.get(position) as usize);
            ensure!(
                id < count,
                Index,
                "weight has {count} values, but an entry has id {}",
                id as i64
            );
            let key = weights
                .order(id)
                .ok_or_else(|| error!("weight[{id}] is NaN, which has no rank"))?;
            ranks
                .push(i128::from(if self.ascending { key } else { !key }) << 64 | position as i128);
        }
        order::least_first(ranks, self.k)?;
        ranks.truncate(self.k);
        order::sort(ranks)?;
        memory::extend(out.positions, 0..ranks.len(), |at| ranks[at] as usize)
    }

    fn prefetch(&self, span: Span, lines: usize) {
        match self.ids {
            Some(ids) => with_ids!(|ids| prefetch_run(ids, span.start, span.len(), lines)),
            None => self.weights.0.prefetch(span, lines),
        }
    }

    fn limit(&self) -> Option<usize> {
        // Not `usize::MAX`, which would promise whole rows in storage order.
        Some(self.k.min(usize::MAX - 1))
    }
}
