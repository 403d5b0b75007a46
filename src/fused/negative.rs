//! Negative edges made by drawing a new destination.

use tch::{Kind, Tensor};

use super::FusedCscSamplingGraph;
use crate::cuda::{self, Gpu};
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::with_ids;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::rng::Key;
use crate::runtime::tensor::{ArgumentInfo, Array, TensorId};
use crate::runtime::{parallel, random};

impl FusedCscSamplingGraph {
    /// Repeats `src` `negative_ratio` times, and draws for each a destination from
    /// `0..max_node_id`.
    ///
    /// The graph is not consulted, so real edges and self-loops can come out.
    pub fn sample_negative_edges_uniform(
        &self,
        src: &Tensor,
        negative_ratio: i64,
        max_node_id: i64,
    ) -> Result<(Tensor, Tensor)> {
        ensure!(negative_ratio >= 0, "negative_ratio must be 0 or more, not {negative_ratio}");
        ensure!(max_node_id > 0, "max_node_id must be positive, not {max_node_id}");
        let is_narrow = ArgumentInfo::ids("node_pairs[0]", src)?.kind() == Some(Kind::Int);
        let (ratio, bound, key) =
            (negative_ratio as usize, max_node_id as usize, random::next_key(None));
        ensure!(
            !is_narrow || bound - 1 <= i32::MAX as usize,
            "max_node_id = {bound} overflows int32, the dtype of node_pairs"
        );
        if cuda::is_cuda(src) {
            let (len, kind) = (
                src.numel().saturating_mul(ratio),
                if is_narrow { Kind::Int } else { Kind::Int64 },
            );
            let draw = |gpu: &Gpu| cuda::negative::draw_below(gpu, len, (bound, false), key, kind);
            let drawn = Gpu::run_valid(("node_pairs[0]", src), &[], draw)?;
            return Ok((
                src.f_to_kind(kind)?.f_repeat([if len > 0 { negative_ratio } else { 0 }])?,
                drawn,
            ));
        }
        let array = Array::vector("node_pairs[0]", src)?;
        let src = array.ids()?;
        with_ids!(|src| corrupt(src, ratio, bound, key))
    }
}

fn corrupt<I: TensorId>(
    src: &[I],
    ratio: usize,
    bound: usize,
    key: Key,
) -> Result<(Tensor, Tensor)> {
    let len = src.len().saturating_mul(ratio);
    memory::ensure_available(len.saturating_mul(2 * size_of::<I>()))?;
    let (mut tiled, mut drawn) = (Buffer::<I>::new(len)?, Buffer::<I>::new(len)?);
    let mut pace = parallel::Pace::default();
    for tile in tiled.chunks_mut(src.len().max(1)) {
        pace.advance(tile.len())?;
        tile.copy_from_slice(src);
    }
    parallel::zip_chunks(&tiled, &mut drawn, |first, _, drawn| {
        for (position, dst) in (first as u64..).zip(drawn) {
            *dst = I::of(key.stream(position).below(bound));
        }
        Ok(())
    })?;
    Ok((tiled.into_tensor()?, drawn.into_tensor()?))
}
