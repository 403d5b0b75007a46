//! The launches of `negative.cu`.

use tch::{Kind, Tensor};

use super::compile::Family::Negative as FAMILY;
use super::out_edges::GpuOutEdges;
use super::relabel::{Fresh, Numbered};
use super::select::gather;
use super::{ABSENT, Argument, Gpu, first};
use crate::cpu::corrupt::MOST_TRIALS;
use crate::cpu::negative::{Draw, Pool, next_wave};
use crate::runtime::error::Result;
use crate::runtime::rng::Key;

/// The same pairs as [`crate::cpu::negative::NonEdges`] draws, by their numbers.
pub(crate) fn non_edges(gpu: &Gpu, edges: &GpuOutEdges, pool: Pool, draw: Draw) -> Result<Tensor> {
    let (count, slots, trials) = match draw {
        Draw::Listed(count) => return from_list(gpu, edges, pool, count),
        Draw::Slots { count, slots, trials } => (count, slots, trials),
    };
    let mut found = Numbered::new(gpu.empty(0, Kind::Int64)?);
    let mut opened = 0;
    while let Some(wave) = next_wave((count, slots), (found.ids.numel(), opened)) {
        let pairs = gpu.empty(wave, Kind::Int64)?;
        #[rustfmt::skip]
        gpu.launch((FAMILY, "fill_slots"), wave, &[
            edges, &pool.num_sources, &pool.num_destinations, &pool.exclude_loops,
            &opened, &trials.min(i64::MAX as usize), &pool.key, &pairs,
        ])?;
        opened += wave;
        let filled = pairs.f_masked_select(&pairs.f_ge(0)?)?;
        if pool.replace {
            found.ids = Tensor::f_cat(&[&found.ids, &filled], 0)?;
        } else {
            drop(found.relabel(gpu, Fresh::new(&filled))?);
            found.settle(gpu)?;
        }
    }
    first(&found.ids, count.min(found.ids.numel()))
}

fn from_list(gpu: &Gpu, edges: &GpuOutEdges, pool: Pool, count: usize) -> Result<Tensor> {
    let free = gpu.empty(pool.num_pairs(), Kind::Bool)?;
    gpu.launch(
        (FAMILY, "mark_free"),
        free.numel(),
        &[edges, &pool.num_destinations, &pool.exclude_loops, &free],
    )?;
    let list = free.f_nonzero()?.f_reshape([-1])?;
    let draws = draw_below(gpu, count, (list.numel(), !pool.replace), pool.key, Kind::Int64)?;
    if pool.replace {
        return gather(gpu, &list, list.numel(), size_of::<i64>(), &draws);
    }
    let ((sorted, steps), places) =
        (draws.f_sort_stable(true, 0, false)?, gpu.empty(count, Kind::Int64)?);
    gpu.launch((FAMILY, "unshuffle"), count, &[&draws, &sorted, &steps, &places])?;
    gather(gpu, &list, list.numel(), size_of::<i64>(), &places)
}

/// `count` numbers below `bound`, each from its own stream.
pub(crate) fn draw_below(
    gpu: &Gpu,
    count: usize,
    (bound, is_shrinking): (usize, bool),
    key: Key,
    kind: Kind,
) -> Result<Tensor> {
    let out = gpu.empty(count, kind)?;
    gpu.launch((FAMILY, "draw_below"), count, &[&bound, &is_shrinking, &key, &out])?;
    Ok(out)
}

/// `Linked` in `negative.cu`: the edges and `known_by`.
pub(crate) struct Linked<'a>(pub(crate) Option<(&'a GpuOutEdges, Option<&'a Tensor>)>);

impl Argument for Linked<'_> {
    fn push(&self, gpu: &Gpu, words: &mut Vec<i64>) -> Result<()> {
        words.extend(match self.0 {
            Some((edges, known_by)) => gpu.words(&[edges, &known_by])?,
            None => gpu.words(&[&ABSENT, &ABSENT, &ABSENT])?,
        });
        Ok(())
    }
}

/// See [`crate::cpu::corrupt::Corruption`].
pub(crate) struct Corruption<'a> {
    /// `edges`, `known` and `held_out`.
    pub(crate) linked: [Linked<'a>; 3],
    /// `order`, `node_times` and `known_by`.
    pub(crate) existing: [Option<&'a Tensor>; 3],
    pub(crate) num_destinations: usize,
    pub(crate) exclude_loops: bool,
    pub(crate) key: Key,
}

impl Corruption<'_> {
    pub(crate) fn draw(
        &self,
        gpu: &Gpu,
        src: &Tensor,
        dst: &Tensor,
        count: usize,
    ) -> Result<Tensor> {
        let out = gpu.empty(src.numel().saturating_mul(count), src.f_kind()?)?;
        let ([edges, known, held_out], [order, times, known_by]) = (&self.linked, &self.existing);
        #[rustfmt::skip]
        gpu.launch((FAMILY, "corrupt"), out.numel(), &[
            edges, known, held_out, order, times, known_by, src, dst,
            &count, &self.num_destinations, &self.exclude_loops, &MOST_TRIALS, &self.key, &out,
        ])?;
        Ok(out)
    }
}
