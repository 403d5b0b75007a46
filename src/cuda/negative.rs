//! The launches of `negative.cu`.

use tch::{Kind, Tensor};

use super::compile::Family::Negative as FAMILY;
use super::out_edges::OutEdges;
use super::relabel::{Fresh, Numbered};
use super::{ABSENT, Argument, Gpu, first};
use crate::Result;
use crate::cpu::corrupt::no_negative;
use crate::cpu::negative::{Draw, Pool, next_wave};
use crate::cpu::rng::Key;
use crate::select::index_select;

/// The same pairs as [`crate::cpu::negative::NonEdges`] draws, by their numbers.
pub(crate) fn non_edges(gpu: &Gpu, edges: &OutEdges, pool: Pool, draw: Draw) -> Result<Tensor> {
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

fn from_list(gpu: &Gpu, edges: &OutEdges, pool: Pool, count: usize) -> Result<Tensor> {
    let free = gpu.empty(pool.num_pairs(), Kind::Bool)?;
    gpu.launch(
        (FAMILY, "mark_free"),
        free.numel(),
        &[edges, &pool.num_destinations, &pool.exclude_loops, &free],
    )?;
    let list = free.f_nonzero()?.f_reshape([-1])?;
    let draws = draw_below(gpu, count, (list.numel(), !pool.replace), pool.key, Kind::Int64)?;
    if pool.replace {
        return index_select(&list, &draws);
    }
    let ((sorted, steps), places) =
        (draws.f_sort_stable(true, 0, false)?, gpu.empty(count, Kind::Int64)?);
    gpu.launch((FAMILY, "unshuffle"), count, &[&draws, &sorted, &steps, &places])?;
    index_select(&list, &places)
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

/// See [`crate::cpu::corrupt::Corruption`].
pub(crate) struct Corruption<'a> {
    pub(crate) edges: &'a OutEdges,
    pub(crate) known: Option<&'a OutEdges>,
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
        let (out, nothing) = (
            gpu.empty(src.numel().saturating_mul(count), src.f_kind()?)?,
            gpu.words(&[&ABSENT, &ABSENT])?,
        );
        let known = self.known.map_or(&nothing as &dyn Argument, |known| known);
        #[rustfmt::skip]
        gpu.launch((FAMILY, "corrupt"), out.numel(), &[
            &gpu.status, self.edges, known, src, dst,
            &count, &self.num_destinations, &self.exclude_loops, &self.key, &out,
        ])?;
        if let Err(error) = gpu.wait(&[]) {
            let failed = out.f_lt(0)?.f_nonzero()?.f_int64_value(&[0, 0]).map_err(|_| error)?;
            return Err(no_negative(src.f_int64_value(&[failed / count as i64])?));
        }
        Ok(out)
    }
}
