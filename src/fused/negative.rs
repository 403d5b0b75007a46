//! Negative edges made by drawing a new destination.

use tch::Tensor;

use super::FusedCscSamplingGraph;
use crate::cpu::id::with_ids;
use crate::cpu::rng::Key;
use crate::error::ensure;
use crate::memory::{self, Buffer};
use crate::tensor::{Array, TensorId};
use crate::{Result, parallel, random};

impl FusedCscSamplingGraph {
    /// `src` tiled `negative_ratio` times, and for each a destination drawn from `0..max_node_id`.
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
        let array = Array::vector("node_pairs[0]", src)?;
        let (src, key) = (array.ids()?, random::next_key(None));
        with_ids!(|src| corrupt(src, negative_ratio as usize, max_node_id as usize, key))
    }
}

fn corrupt<I: TensorId>(
    src: &[I],
    ratio: usize,
    bound: usize,
    key: Key,
) -> Result<(Tensor, Tensor)> {
    ensure!(
        bound - 1 <= I::MAX,
        "max_node_id = {bound} overflows {}, the dtype of node_pairs",
        I::NAME
    );
    let len = src.len().saturating_mul(ratio);
    memory::ensure_available(len.saturating_mul(2 * size_of::<I>()))?;
    let (mut tiled, mut drawn) = (Buffer::<I>::new(len)?, Buffer::<I>::new(len)?);
    tiled.chunks_mut(src.len().max(1)).for_each(|tile| tile.copy_from_slice(src));
    parallel::zip_chunks(&tiled, &mut drawn, |first, _, drawn| {
        for (position, dst) in (first as u64..).zip(drawn) {
            *dst = I::of(key.stream(position).below(bound));
        }
        Ok(())
    })?;
    Ok((tiled.into_tensor()?, drawn.into_tensor()?))
}
