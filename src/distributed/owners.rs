//! Which part owns each node of one type, and where a part keeps the nodes that it owns.

use std::ops::Range;

use tch::Kind;

use crate::cpu::csr;
use crate::cpu::group::{Grouped, group_by_row};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id::{self, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::Array;
use crate::storage::state::{Attributes, take};

/// Each node's part is stored as an int16.
pub(super) const MAX_PARTS: usize = 1 << 15;

#[derive(Debug)]
pub(super) struct Ranks {
    /// This part's index, and the number of parts.
    index: usize,
    count: usize,
    map: Map,
}

#[derive(Debug)]
enum Map {
    /// Where each part's range starts, and where the last ends.
    Ranges(Vec<usize>),
    /// `parts` has each node's part. `ours` has an entry for each block of 64 nodes: a bit for each
    /// one that we own, and how many we own before the block.
    Listed { parts: crate::runtime::tensor::Shared, ours: Vec<(u64, usize)> },
}

/// Some nodes, grouped by owner.
pub(super) struct Routes {
    ends: Buffer<i64>,
    nodes: Buffer<i64>,
    places: Buffer<i64>,
}

impl Routes {
    /// The nodes that go to `part`, and their positions in the list that was routed.
    pub(super) fn to(&self, part: usize) -> (&[i64], &[i64]) {
        let range = self.ends[part] as usize..self.ends[part + 1] as usize;
        (&self.nodes[range.clone()], &self.places[range])
    }
}

fn listed<'a>(parts: &'a Array<'_>) -> &'a [i16] {
    bytemuck::cast_slice(parts.bytes())
}

impl Ranks {
    /// Reads the section `owners.T` of a part's file, for a type of `total` nodes.
    pub(super) fn from_tensors(
        mut tensors: Attributes,
        total: usize,
        (index, count): (usize, usize),
    ) -> Result<Self> {
        if let Some(starts) = tensors.swap_remove("starts") {
            let array = Array::vector("starts", &starts)?;
            array.ensure_len(count + 1, "ends of ranges")?;
            let starts = array.ids_as::<i64>()?;
            csr::validate(starts, total).map_err(|error| error.within("the parts' ranges"))?;
            return Ok(Self {
                index,
                count,
                map: Map::Ranges(starts.iter().map(|&it| it as usize).collect()),
            });
        }
        let parts = take(&mut tensors, "parts")?;
        let array = Array::vector("parts", &parts)?;
        array.ensure_len(total, "nodes")?;
        if array.kind() != Some(Kind::Int16) {
            return Err(array.wrong_dtype("int16"));
        }
        let (mut ours, mut before) = (Vec::new(), 0);
        memory::reserve(&mut ours, total / 64 + 2)?;
        let mut pace = Pace::default();
        for block in listed(&array).chunks(64) {
            pace.advance(block.len())?;
            ensure!(block.iter().all(|&part| (part as usize) < count), "a node has no part");
            let bits = (0..)
                .zip(block)
                .fold(0, |bits, (at, &part)| bits | u64::from(part as usize == index) << at);
            ours.push((bits, before));
            before += bits.count_ones() as usize;
        }
        ours.push((0, before));
        drop(array);
        Ok(Self { index, count, map: Map::Listed { parts: parts.into(), ours } })
    }

    pub(super) fn owned(&self) -> usize {
        match &self.map {
            Map::Ranges(starts) => starts[self.index + 1] - starts[self.index],
            Map::Listed { ours, .. } => ours.last().map_or(0, |last| last.1),
        }
    }

    /// The runs of ids that are ours, ascending.
    pub(super) fn runs(&self) -> Box<dyn Iterator<Item = Range<usize>> + '_> {
        match &self.map {
            Map::Ranges(starts) => {
                Box::new(std::iter::once(starts[self.index]..starts[self.index + 1]))
            }
            Map::Listed { ours, .. } => {
                Box::new(ours.iter().enumerate().flat_map(|(block, &(mut bits, _))| {
                    std::iter::from_fn(move || {
                        let start = (bits != 0).then(|| bits.trailing_zeros())?;
                        let end = start + (bits >> start).trailing_ones();
                        bits &= u64::MAX.unbounded_shl(end);
                        Some(block * 64 + start as usize..block * 64 + end as usize)
                    })
                }))
            }
        }
    }

    pub(super) fn nodes(&self) -> Result<Buffer<i64>> {
        let mut nodes = Buffer::new(self.owned())?;
        let mut pace = Pace::default();
        for (out, node) in nodes.iter_mut().zip(self.runs().flatten()) {
            pace.advance(1)?;
            *out = node as i64;
        }
        Ok(nodes)
    }

    /// The local row of each of `nodes`, which a peer has sent us. Fails if we do not own one.
    pub(super) fn rows(&self, nodes: Ids<'_>) -> Result<Buffer<i64>> {
        let row = |node: usize| match &self.map {
            Map::Ranges(starts) => {
                node.checked_sub(starts[self.index]).filter(|&row| row < self.owned())
            }
            Map::Listed { ours, .. } => {
                let &(bits, before) =
                    ours.get(node / 64).filter(|it| it.0 >> (node % 64) & 1 == 1)?;
                Some(before + (bits & !(u64::MAX << (node % 64))).count_ones() as usize)
            }
        };
        let rows = id::tabulate(nodes.len(), |at| {
            row(nodes.get(at) as usize).map_or(-1, |row| row as i64)
        })?;
        match rows.iter().position(|&row| row < 0) {
            Some(at) => Err(error!(
                "part {} was asked for node {}, which it lacks",
                self.index,
                nodes.get(at)
            )),
            None => Ok(rows),
        }
    }

    /// Groups valid `nodes` by owner, keeping their order.
    pub(super) fn route(&self, nodes: Ids<'_>) -> Result<Routes> {
        let node = |at| nodes.get(at) as usize;
        let ranks: Buffer<i32> = match &self.map {
            Map::Ranges(starts) => id::tabulate(nodes.len(), |at| {
                starts[1..].partition_point(|&end| end <= node(at)) as i32
            })?,
            Map::Listed { parts, .. } => {
                let array = Array::vector("parts", parts)?;
                let parts = listed(&array);
                id::tabulate(nodes.len(), |at| parts.get(node(at)).map_or(-1, |&part| part.into()))?
            }
        };
        let Grouped { indptr: ends, first: nodes, second: places } =
            group_by_row(("owners", &ranks), (self.count, "parts"), |at| {
                (nodes.get(at), at as i64)
            })?;
        Ok(Routes { ends, nodes, places })
    }
}
