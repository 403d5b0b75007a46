//! Holding out the latest edges.

use tch::{Kind, Tensor};

use super::split::TRAIN;
use crate::cpu::order::sort;
use crate::cpu::time::real_of;
use crate::cuda::on_host;
use crate::graph::Graph;
use crate::graph::indexes::time_keys::{are_alike, bounds, keys_among};
use crate::primitives::ids::host_copy;
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::tensor::is_floating;

/// The keys of one type's edges, by id.
struct EdgeTimes {
    kind: Kind,
    keys: Buffer<i64>,
}

/// Where a split cuts: the first time of the validation edges, and of the test edges. A cut that
/// comes after every edge is `None`.
struct Cuts {
    kind: Kind,
    keys: [Option<i64>; 2],
}

impl Graph {
    /// For each edge type that has times, the part of each edge. The cuts go by the types `split`.
    pub(super) fn parts_by_time(
        &self,
        (name, shares): (&str, [f64; 2]),
        split: &[usize],
        ends: &[(Tensor, Tensor)],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        self.ensure_time_attribute(name)?;
        let times = ends.iter().enumerate().map(|(at, ends)| self.edge_times(at, name, ends));
        let (times, mut all) = (times.collect::<Result<Vec<_>>>()?, None);
        for &at in split {
            let EdgeTimes { kind, keys } = times[at].as_ref().ok_or_else(|| {
                error!(
                    "neither the '{}' edges nor their ends have the attribute '{name}'; leave out \
                     time to split at random",
                    self.relations[at].name
                )
            })?;
            let all = all.get_or_insert(EdgeTimes { kind: *kind, keys: Buffer::default() });
            ensure!(
                are_alike(all.kind, *kind),
                "the times of the types to split must have one dtype"
            );
            all.keys.append(keys)?;
        }
        let cuts = all.expect("some type is split").cuts(shares)?;
        let parts = |(at, times): (usize, &Option<EdgeTimes>)| {
            let Some(times) = times else { return Ok(None) };
            let keys =
                if split.contains(&at) { cuts.keys } else { [times.first_held_out(&cuts)?, None] };
            let part =
                |key: &i64| TRAIN + keys.iter().flatten().filter(|&cut| key >= cut).count() as u8;
            memory::collect(times.keys.iter().map(part)).map(Some)
        };
        times.iter().enumerate().map(parts).collect()
    }

    /// An edge with no time of its own, nor of a mirror, takes the later time of its two `ends`.
    fn edge_times(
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
    /// The cuts between two times that come nearest to these shares. A part that is asked for gets
    /// at least the edges of one time.
    fn cuts(self, [val, test]: [f64; 2]) -> Result<Cuts> {
        let mut keys = self.keys;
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
            "the edges have {num_times} distinct times, too few for {} parts that share none; pass \
             val=0, or leave out time to split at random",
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
    fn first_held_out(&self, cuts: &Cuts) -> Result<Option<i64>> {
        let Some(key) = cuts.keys[0] else { return Ok(None) };
        let time = match is_floating(cuts.kind) {
            true => Tensor::f_from_slice(&[real_of(key)])?,
            false => Tensor::f_from_slice(&[key])?,
        };
        Ok(Some(bounds(self.kind, &time, None, &mut Vec::new())?.f_int64_value(&[0, 1])?))
    }
}
