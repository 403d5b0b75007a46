//! Node weights, prepared once for many batches of negatives.

use tch::{Kind, Tensor};

use crate::graph::{Graph, typed};
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;
use crate::runtime::tensor::Array;

impl Graph {
    /// Prepares a weight for each node of one type, for all the draws of a
    /// [`FixedNegatives`](super::FixedNegatives) that has the same `time`.
    ///
    /// The table has two rows: the weights in order of the nodes' times, and their running totals.
    pub fn weight_table(
        &self,
        node_type: usize,
        weights: &Tensor,
        time: Option<&str>,
    ) -> Result<Tensor> {
        let nodes = typed(&self.nodes, node_type, "node")?;
        let given = Array::strided("weights", weights)?;
        given.ensure_len(nodes.count, "nodes")?;
        if !(given.is_floating() || given.is_integer() || given.kind() == Some(Kind::Bool)) {
            return Err(given.wrong_dtype("real numbers"));
        }
        let mut weights = ids::converted(&weights.f_detach()?, Kind::Double)?;
        if let Some(name) = time {
            self.ensure_time_attribute(name)?;
            let by_time = nodes.times(name)?.map(|times| times.by_time()).transpose()?;
            if let Some(order) = by_time.as_ref().and_then(|nodes| nodes.order.as_ref()) {
                weights = index_select(&weights, order)?;
            }
        }
        let weights = Array::vector("weights", &weights)?;
        let weights: &[f64] = weights.slice();

        let (count, mut greatest, mut are_valid) = (weights.len(), 0.0_f64, true);
        parallel::in_pieces(0..count, |piece| {
            for &weight in &weights[piece] {
                are_valid &= (0.0..f64::INFINITY).contains(&weight);
                greatest = greatest.max(weight);
            }
            Ok(())
        })?;
        ensure!(are_valid && greatest > 0.0, "weights must be finite, not negative, and not all 0");
        let (mut table, mut total) = (Buffer::<f64>::new(2 * count)?, 0.0);
        parallel::in_pieces(0..count, |piece| {
            for at in piece {
                // Scaled to at most 1, so that no sum or product of weights overflows.
                table[at] = weights[at] / greatest;
                total += table[at];
                table[count + at] = total;
            }
            Ok(())
        })?;
        table.into_shaped(Kind::Double, &[2, count as i64])
    }
}
