//! Holding out the latest edges.

use tch::{Kind, Tensor};

use crate::cpu::order::sort;
use crate::cpu::time::real_of;
use crate::cuda::on_host;
use crate::graph::Graph;
use crate::graph::indexes::time_keys::{bounds, keys_among};
use crate::primitives::ids::host_copy;
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::tensor::is_floating;

/// The keys of one type's edges, by id.
pub(super) struct EdgeTimes {
    kind: Kind,
    pub(super) keys: Buffer<i64>,
}

/// Where a split cuts: the first time of the validation edges, and of the test edges. A cut that comes
/// after every edge is `None`.
pub(super) struct Cuts {
    kind: Kind,
    pub(super) keys: [Option<i64>; 2],
}

impl Graph {
    /// An edge with no time of its own, nor of a mirror, takes the later time of its two `ends`.
    pub(super) fn edge_times(
        &self,
        edge_type: usize,
        name: &str,
        ends: &(Tensor, Tensor),
    ) -> Result<Option<EdgeTimes>> {
        let edges = &self.relations[edge_type];
        let mut times = match edges.edge_timeline(&self.relations, name)? {
            Some(timeline) => Some((timeline.kind, timeline.keys_by_id(edges)?)),
            None => None,
        };
        let is_dated = times.is_some();
        for (node_type, ids) in [(edges.source, &ends.0), (edges.destination, &ends.1)] {
            let Some(nodes) = self.nodes[node_type].times(name)?.filter(|_| !is_dated) else {
                continue;
            };
            let values = index_select(&nodes.values.f_detach()?, ids)?;
            times = Some(match times {
                Some((kind, keys)) => (kind, keys.f_maximum(&keys_among(kind, &values)?)?),
                None => (nodes.kind, keys_among(nodes.kind, &values)?),
            });
        }
        times
            .map(|(kind, keys)| Ok(EdgeTimes { kind, keys: host_copy(&on_host(&keys)?)? }))
            .transpose()
    }
}

impl EdgeTimes {
    /// The cuts between two times that come nearest to these shares. A part that is asked for gets at
    /// least the edges of one time.
    pub(super) fn cuts(&self, [val, test]: [f64; 2]) -> Result<Cuts> {
        let mut keys = Buffer::copy_of(&self.keys)?;
        sort(&mut keys)?;
        let (keys, mut starts) = (&keys[..], Vec::new());
        for at in (0..=keys.len()).filter(|&at| at == 0 || keys.get(at) != keys.get(at - 1)) {
            memory::push(&mut starts, at)?;
        }
        let sizes =
            [1.0 - val - test, val, test].map(|share| (share * keys.len() as f64).round() as usize);
        let ([train, val, test], num_times) = (sizes.map(|size| size.min(1)), starts.len() - 1);
        ensure!(
            train + val + test <= num_times,
            "the edges have {num_times} distinct times, too few for {} parts that share none; pass val=0, or \
             leave out time to split at random",
            train + val + test
        );
        let nearest = |rank: usize| {
            let next = starts.partition_point(|&start| start < rank).min(num_times);
            next - usize::from(
                next > 0 && rank.abs_diff(starts[next - 1]) < starts[next].abs_diff(rank),
            )
        };
        let second =
            nearest(keys.len().saturating_sub(sizes[2])).clamp(train + val, num_times - test);
        let first = if val == 0 { second } else { nearest(sizes[0]).clamp(train, second - 1) };
        Ok(Cuts {
            kind: self.kind,
            keys: [first, second].map(|cut| keys.get(starts[cut]).copied()),
        })
    }

    /// The first of these keys that is not earlier than the first of the `cuts`.
    pub(super) fn first_held_out(&self, cuts: &Cuts) -> Result<Option<i64>> {
        let Some(key) = cuts.keys[0] else { return Ok(None) };
        let time = match is_floating(cuts.kind) {
            true => Tensor::f_from_slice(&[real_of(key)])?,
            false => Tensor::f_from_slice(&[key])?,
        };
        Ok(Some(bounds(self.kind, &time, None, &mut Vec::new())?.f_int64_value(&[0, 1])?))
    }
}

pub(super) fn undated(name: &str, edge_type: &str) -> crate::runtime::error::Error {
    error!(
        "neither the '{edge_type}' edges nor their ends have the attribute '{name}'; leave out time to split at random"
    )
}
