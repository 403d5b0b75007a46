//! The fields of a link batch that hold positions, made from those of its targets and negatives.

use bytemuck::Pod;

use crate::cpu::negative_slots::Slots;
use crate::cpu::partners::End;
use crate::runtime::error::Result;
use crate::runtime::id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::TensorId;

/// The slots that have a node to replace `end` with.
pub(super) fn filled(slots: &Slots, end: End) -> impl Iterator<Item = usize> {
    let each = slots.nodes.iter().zip(slots.is_source.iter()).enumerate();
    each.filter(move |(_, (node, it))| **node >= 0 && (**it != 0) == (end == End::Source))
        .map(|it| it.0)
}

/// The positions of one list's nodes among the seeds of their types.
pub(super) struct Placed<'a, I> {
    slots: &'a Slots,
    /// Of the targets' sources, and of their destinations.
    own: [&'a [I]; 2],
    /// Of the node in each slot, or -1.
    negatives: Buffer<I>,
}

impl<'a, I: TensorId> Placed<'a, I> {
    /// For each end, `positions` start with those of the `count` targets and then of the [`filled`]
    /// slots.
    pub(super) fn new(slots: &'a Slots, count: usize, positions: [&'a [I]; 2]) -> Result<Self> {
        let mut negatives = id::tabulate(slots.nodes.len(), |_| I::of(usize::MAX))?;
        let out = &mut negatives[..];
        for end in End::BOTH {
            filled(slots, end)
                .zip(&end.of(positions)[count..])
                .for_each(|(slot, at)| out[slot] = *at);
        }
        Ok(Self { slots, own: positions.map(|it| &it[..count]), negatives })
    }

    /// A target's row of some field of the slots.
    fn row<'b, T>(&self, values: &'b [T], target: usize) -> &'b [T] {
        let Slots { width, is_shared, .. } = *self.slots;
        &values[if is_shared { 0 } else { target * width }..][..width]
    }

    /// Some field of the slots, with a row for each target even if they are shared.
    pub(super) fn by_target<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut out = Buffer::new(self.slots.mask.len())?;
        for (target, out) in out.chunks_mut(self.slots.width.max(1)).enumerate() {
            out.copy_from_slice(self.row(values, target));
        }
        Ok(out)
    }

    /// [`Links::negative_index`](super::Links::negative_index).
    pub(super) fn negative_index(&self) -> Result<Buffer<I>> {
        let mut index = self.by_target(&self.negatives)?;
        if self.negatives.iter().all(|at| at.wide() >= 0) {
            return Ok(index);
        }
        for (target, row) in index.chunks_mut(self.slots.width).enumerate() {
            for (at, &is_source) in row.iter_mut().zip(self.row(&self.slots.is_source, target)) {
                if at.wide() < 0 {
                    *at = self.own[usize::from(is_source == 0)][target];
                }
            }
        }
        Ok(index)
    }

    /// [`Links::edge_label_index`](super::Links::edge_label_index), one row after the other.
    pub(super) fn edge_label_index(&self) -> Result<Buffer<I>> {
        let Slots { width, mask, is_source, .. } = self.slots;
        let (count, mut pace) = (self.own[0].len(), Pace::default());
        let total = count + mask.iter().map(|&it| usize::from(it)).sum::<usize>();
        let mut index = Buffer::new(2 * total)?;
        let (sources, destinations) = index.split_at_mut(total);
        sources[..count].copy_from_slice(self.own[0]);
        destinations[..count].copy_from_slice(self.own[1]);
        let (mut done, has_sources) = (count, is_source.contains(&1));
        for (target, mask) in mask.chunks((*width).max(1)).enumerate() {
            pace.advance(*width)?;
            let ([source, destination], negatives) =
                (self.own.map(|own| own[target]), self.row(&self.negatives, target));
            // Most rows are whole, and are copied at once.
            if !has_sources && !mask.contains(&0) {
                sources[done..][..*width].fill(source);
                destinations[done..][..*width].copy_from_slice(negatives);
                done += width;
                continue;
            }
            let slots = negatives.iter().zip(self.row(is_source, target)).zip(mask);
            for ((&negative, &is_source), _) in slots.filter(|(_, is_kept)| **is_kept != 0) {
                (sources[done], destinations[done]) =
                    if is_source == 0 { (source, negative) } else { (negative, destination) };
                done += 1;
            }
        }
        Ok(index)
    }

    /// For each pair, the value of its target. The pairs are those of [`Self::pairs_with`], or else
    /// of [`Self::edge_label_index`].
    pub(super) fn spread(
        &self,
        by_target: &[i64],
        negatives: Option<&[(usize, usize)]>,
    ) -> Result<Vec<i64>> {
        let (Slots { width, mask, .. }, mut values) =
            (self.slots, memory::collect(by_target.iter().copied())?);
        match negatives {
            Some(some) => memory::extend(&mut values, 0..some.len(), |at| by_target[some[at].0])?,
            None => {
                for (mask, &value) in mask.chunks((*width).max(1)).zip(by_target) {
                    memory::extend(
                        &mut values,
                        0..mask.iter().filter(|&&it| it != 0).count(),
                        |_| value,
                    )?;
                }
            }
        }
        Ok(values)
    }

    /// The positions of the sources and of the destinations of the targets and of some negatives.
    pub(super) fn pairs_with(&self, negatives: &[(usize, usize)]) -> Result<Buffer<I>> {
        let (count, own) = (self.own[0].len(), self.own);
        let (total, positions, flags) =
            (count + negatives.len(), &self.negatives[..], &self.slots.is_source[..]);
        id::tabulate(2 * total, |at| {
            let (end, pair) = (at / total, at % total);
            let Some(&(target, column)) = pair.checked_sub(count).map(|at| &negatives[at]) else {
                return own[end][pair];
            };
            let is_replaced = usize::from(self.row(flags, target)[column] == 0) == end;
            if is_replaced { self.row(positions, target)[column] } else { own[end][target] }
        })
    }
}
