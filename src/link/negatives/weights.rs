//! The weights that negatives are drawn by, prepared once for many batches.

use tch::{Kind, Tensor};

use crate::cpu::corrupt::Candidates;
use crate::cuda::on_host;
use crate::graph::{Graph, typed};
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;
use crate::runtime::tensor::{Array, dense_layout};

impl Graph {
    /// Prepares a weight for each node of one type, to be given to
    /// [`Negatives::weight`](crate::Negatives::weight) in calls whose time attribute is `time`.
    ///
    /// The table has two rows: the weights, and their running totals in order of the nodes' times.
    pub fn negative_weights(
        &self,
        node_type: usize,
        weights: &Tensor,
        time: Option<&str>,
    ) -> Result<Tensor> {
        let nodes = typed(&self.nodes, node_type, "node")?;
        time.map_or(Ok(()), |name| self.ensure_time_attribute(name))?;
        let times = time.map(|name| nodes.times(name)).transpose()?.flatten();
        let by_time = times.map(|times| times.on_host()?.by_time()).transpose()?;
        let order = by_time.as_ref().and_then(|nodes| nodes.order.as_deref());
        let order = order.map(|order| Array::vector("order", order)).transpose()?;
        let order = order.as_ref().map(Array::ids_as).transpose()?;
        table(weights, Candidates { count: nodes.count, known: None, order })
            .map_err(|error| self.about_nodes(node_type, error).within("negatives"))
    }

    /// [`Self::negative_weights`], unless `weights` is such a table already.
    pub(super) fn table_of_weights(
        &self,
        node_type: usize,
        weights: &Tensor,
        time: Option<&str>,
    ) -> Result<Tensor> {
        let (count, layout) =
            (typed(&self.nodes, node_type, "node")?.count, dense_layout("weight", weights)?);
        if layout.on_cpu && weights.size() == [2, count as i64] && weights.f_kind()? == Kind::Double
        {
            return Ok(weights.shallow_clone());
        }
        self.negative_weights(node_type, weights, time)
    }
}

fn table(weights: &Tensor, ranked: Candidates<'_>) -> Result<Tensor> {
    let (weights, count) = (on_host(weights)?, ranked.count);
    let given = Array::strided("weight", &weights)?;
    given.ensure_len(count, "nodes")?;
    if !(given.is_floating() || given.is_integer() || given.kind() == Some(Kind::Bool)) {
        return Err(given.wrong_dtype("bool, integer or floating"));
    }
    let weights = ids::converted(&weights, Kind::Double)?;
    let (mut table, mut total) = (Buffer::<f64>::new(2 * count)?, 0.0);
    let (by_id, totals) = table.split_at_mut(count);
    parallel::copy(Array::vector("weight", &weights)?.slice(), by_id)?;
    parallel::in_pieces(0..count, |ranks| {
        for rank in ranks {
            let node = ranked.node(rank);
            let weight = by_id[node];
            ensure!(
                (0.0..f64::INFINITY).contains(&weight),
                "weight[{node}] is {weight}, but a weight must be finite and not negative"
            );
            total += weight;
            totals[rank] = total;
        }
        Ok(())
    })?;
    ensure!(total > 0.0, "weight is 0 for every node, so none can be drawn");
    ensure!(total.is_finite(), "the sum of weight overflows; divide it by its greatest value");
    table.into_shaped(Kind::Double, &[2, count as i64])
}
