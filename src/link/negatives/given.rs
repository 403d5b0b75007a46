//! Negatives that the caller gives.

use tch::Tensor;

use super::host::Pool;
use super::{Listed, TargetTimes};
use crate::cpu::negative_slots::Slots;
use crate::graph::Graph;
use crate::link::Targets;
use crate::primitives::ids::host_copy;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::matrix_shape;

impl Graph {
    /// A checked copy of the candidates of `targets`, and how many each target has.
    pub(crate) fn checked_candidates(
        &self,
        targets: &Targets<'_>,
        candidates: &Tensor,
    ) -> Result<(Buffer<i64>, usize)> {
        let ((rows, width), count) = (matrix_shape("negatives", candidates)?, targets.src.numel());
        ensure!(rows == count, "negatives has {rows} rows, but there are {count} targets");
        let nodes = host_copy(candidates).map_err(|error| error.within("negatives"))?;
        let limit = self.nodes[self.relation(targets.edge_type)?.destination].count;
        match nodes.iter().position(|node| !(-1..limit as i64).contains(node)) {
            None => Ok((nodes, width)),
            Some(at) => Err(error!(
                "negatives[{}, {}] = {} is out of range: there are {limit} nodes, and -1 means \
                 none",
                at / width,
                at % width,
                nodes[at]
            )),
        }
    }

    /// The candidates, without those that do not exist by their target's time.
    pub(super) fn given_slots(
        &self,
        list: &Listed<'_>,
        candidates: &Tensor,
        time: TargetTimes<'_>,
    ) -> Result<Slots> {
        let (mut nodes, width) = self.checked_candidates(&list.targets, candidates)?;
        let node_type = self.relations[list.targets.edge_type].destination;
        let pool = Pool::new(&self.nodes[node_type], time, None)?;
        let arrays = pool.arrays()?;
        let pool = arrays.slices()?;
        for (target, row) in nodes.chunks_mut(width.max(1)).enumerate() {
            for node in row.iter_mut().filter(|it| **it >= 0 && !pool.exists(it.index(), target)) {
                *node = -1;
            }
        }
        Slots::of_destinations(nodes, width)
    }
}
