//! Alias tables (Walker, 1977; built by Vose's method): a weighted draw in two lookups.
//!
//! Each edge of a row has a slot, which is drawn uniformly. The slot keeps its own edge with some
//! probability and otherwise names another, so that every edge's shares add up to its weight.

use crate::cpu::column::Column;
use crate::cpu::csr::Span;
use crate::cpu::group::{Grouped, group_by_row};
use crate::cpu::out_edges::OutEdgesView;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve};
use crate::runtime::rng::Rng;

/// The alias of every slot in a row whose weights are all 0.
const DEAD_END: u32 = u32::MAX;

/// The chance that a slot keeps its edge, out of 2^32, and the other edge's offset in the row.
pub(crate) type Slot = [u32; 2];

/// Reorders valid weights from the order of the in-edges to that of the out-edges.
pub(crate) fn out_weights(
    sources: Ids<'_>,
    weights: &Column<'_>,
    num_sources: usize,
) -> Result<Buffer<f64>> {
    let grouped: Grouped<i64, _, _> = with_ids!(|sources| {
        group_by_row(("indices", sources), (num_sources, "nodes"), |at| (weights.real(at), ()))
    })?;
    Ok(grouped.first)
}

/// Turns [`out_weights`] into slots, in place.
pub(crate) fn build<W: Id>(
    rows: OutEdgesView<'_, W>,
    weights: Buffer<f64>,
) -> Result<Buffer<Slot>> {
    const ROWS: usize = 1024;

    let mut slots: Buffer<Slot> = weights.cast();
    let (mut rest, num_rows) = (&mut slots[..], rows.indptr.len() - 1);
    let tasks = (0..num_rows).step_by(ROWS).map(|first| {
        let offsets = &rows.indptr[first..=num_rows.min(first + ROWS)];
        (offsets, carve(&mut rest, offsets[offsets.len() - 1].index() - offsets[0].index()))
    });
    parallel::for_each_with(tasks, |scratch, (offsets, mut slots)| {
        let mut pace = Pace::default();
        offsets.windows(2).try_for_each(|ends| {
            let len = ends[1].index() - ends[0].index();
            ensure!(
                len < DEAD_END as usize,
                "a node has {len} out-edges, too many for a weighted walk"
            );
            pace.advance(len)?;
            build_row(carve(&mut slots, len), scratch)
        })
    })?;
    Ok(slots)
}

fn build_row(slots: &mut [Slot], (shares, order): &mut (Vec<f64>, Vec<u32>)) -> Result<()> {
    let len = slots.len();
    shares.clear();
    memory::extend(shares, 0..len, |at| bytemuck::cast::<Slot, f64>(slots[at]))?;
    let largest =
        shares.iter().fold(0.0, |largest, &weight| if weight > largest { weight } else { largest });
    if largest == 0.0 {
        return parallel::fill_in_pieces(slots, [0, DEAD_END]);
    }
    // Divide by the largest first, since the sum of the weights, or its inverse, may overflow.
    shares.iter_mut().for_each(|share| *share /= largest);
    let scale = len as f64 / shares.iter().sum::<f64>();

    // The edges that fill less than a slot go to the front, and the others to the back.
    memory::resize(order, len, 0)?;
    let mut pace = Pace::default();
    let (mut light, mut heavy) = (0, len);
    for (edge, share) in (0..).zip(shares.iter_mut()) {
        pace.advance(1)?;
        *share *= scale;
        (order[light], order[heavy - 1]) = (edge, edge);
        light += usize::from(*share < 1.0);
        heavy -= usize::from(*share >= 1.0);
        slots[edge as usize] = [0, edge];
    }
    // A heavy edge tops up light ones until it is light itself, and so joins the end of their list.
    let mut next = 0;
    while next < heavy && heavy < len {
        let (edge, donor) = (order[next] as usize, order[heavy]);
        slots[edge] = [(shares[edge] * (1_u64 << 32) as f64) as u32, donor];
        let left = shares[donor as usize] + shares[edge] - 1.0;
        shares[donor as usize] = left;
        heavy += usize::from(left < 1.0);
        next += 1;
        pace.advance(1)?;
    }
    Ok(())
}

/// The edge that a draw of `slot` in `row` stands for, unless the row is a dead end.
#[inline(always)]
pub(crate) fn resolve(slots: &[Slot], row: Span, slot: usize, rng: &mut Rng) -> Option<usize> {
    let [keep, alias] = slots[slot];
    let kept = ((rng.bits() >> 32) as u32) < keep;
    (alias != DEAD_END).then_some(std::hint::select_unpredictable(
        kept,
        slot,
        row.start + alias as usize,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::rng::Key;

    #[test]
    fn the_slots_add_up_to_the_weights() {
        let mut scratch = Default::default();
        for seed in 0..2000 {
            let mut rng = Key::new(seed).stream(0);
            let (len, power) = (1 + rng.below(60), [0, 1, 20][rng.below(3)]);
            let mut weights: Vec<f64> =
                (0..len).map(|_| rng.unit().powi(power) * rng.below(4).min(1) as f64).collect();
            weights[rng.below(len)] = 1.0;
            let scale = [1.0, 1e308, 1e-300][rng.below(3)];
            let mut slots: Vec<Slot> =
                weights.iter().map(|weight| bytemuck::cast(weight * scale)).collect();
            build_row(&mut slots, &mut scratch).unwrap();

            let mut chances = vec![0.0; len];
            for (edge, [keep, alias]) in slots.into_iter().enumerate() {
                let keep = f64::from(keep) / (1_u64 << 32) as f64;
                chances[edge] += keep / len as f64;
                chances[alias as usize] += (1.0 - keep) / len as f64;
            }
            let total: f64 = weights.iter().sum();
            for (chance, weight) in chances.into_iter().zip(weights) {
                assert!(
                    (chance - weight / total).abs() < 1e-9 && (weight > 0.0 || chance == 0.0),
                    "seed {seed}"
                );
            }
        }
    }
}
