//! Turns target edges and their negatives into seeds.

use tch::Tensor;

use crate::cpu::order::sort;
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::tensor::Array;
use crate::runtime::{id, parallel};

/// The seeds of a batch of target edges, and where among them each end lies. All are int64.
#[derive(Debug)]
#[non_exhaustive]
pub struct FixedLinks {
    /// The seeds of the source type and those of the destination type, or one list if the two types
    /// are the same. Unless the batch is disjoint, they are distinct and ascending.
    pub seeds: Vec<Tensor>,
    /// For each list of `seeds` of a disjoint batch, the target that each seed belongs to.
    pub targets: Vec<Tensor>,
    /// Positions in the first list of `seeds`: the targets' sources, then the negatives' sources.
    pub src_index: Tensor,
    /// Positions in the last list of `seeds`: the targets' destinations, then the negatives'.
    pub dst_index: Tensor,
}

impl FixedLinks {
    /// `negatives` has their sources, of which triplets have none, and their destinations. Negative
    /// `i` belongs to target `i % src.len()`. `same_type` says that both ends have one node type.
    pub fn new(
        (src, dst): (&Tensor, &Tensor),
        negatives: (Option<&Tensor>, Option<&Tensor>),
        same_type: bool,
        disjoint: bool,
    ) -> Result<Self> {
        let count = Array::vector("src", src)?.len();
        Array::vector("dst", dst)?.ensure_len(count, "sources in src")?;
        // Each end is a node and the target that it belongs to.
        let mut lists = vec![Vec::new(); if same_type { 1 } else { 2 }];
        append(&mut lists[0], "src", Some(src), count)?;
        append(&mut lists[0], "negative_src", negatives.0, count)?;
        let (num_src, last) = (lists[0].len() as i64, lists.len() - 1);
        append(&mut lists[last], "dst", Some(dst), count)?;
        append(&mut lists[last], "negative_dst", negatives.1, count)?;

        let (mut seeds, mut targets, mut positions) = (Vec::new(), Vec::new(), Vec::new());
        for ends in &lists {
            let (nodes, at) = if disjoint {
                targets.push(id::tabulate(ends.len(), |at| ends[at].1)?.into_tensor()?);
                (id::tabulate(ends.len(), |at| ends[at].0)?, id::range(ends.len())?)
            } else {
                distinct(ends)?
            };
            seeds.push(nodes.into_tensor()?);
            positions.push(at.into_tensor()?);
        }
        let first_dst = if same_type { num_src } else { 0 };
        let src_index = positions[0].f_narrow(0, 0, num_src)?;
        let dst_index = positions[last].f_slice(0, first_dst, None, 1)?;
        Ok(Self { seeds, targets, src_index, dst_index })
    }
}

/// Adds `nodes` to `ends`, dealing them to the `count` targets in turn.
fn append(
    ends: &mut Vec<(i64, i64)>,
    name: &str,
    nodes: Option<&Tensor>,
    count: usize,
) -> Result<()> {
    let Some(nodes) = nodes else { return Ok(()) };
    let nodes = Array::vector(name, nodes)?;
    let nodes = nodes.ids()?;
    ensure!(count > 0 || nodes.len() == 0, "{name} is not empty, but there are no targets");
    memory::extend(ends, 0..nodes.len(), |at| (nodes.get(at), (at % count) as i64))
}

/// The distinct nodes in ascending order, and the position of each end among them.
fn distinct(ends: &[(i64, i64)]) -> Result<(Buffer<i64>, Buffer<i64>)> {
    let mut sorted = Vec::new();
    memory::extend(&mut sorted, 0..ends.len(), |at| (ends[at].0, at))?;
    sort(&mut sorted)?;
    let (mut nodes, mut positions) = (Vec::new(), Buffer::new(ends.len())?);
    parallel::in_pieces(0..sorted.len(), |piece| {
        for &(node, at) in &sorted[piece] {
            if nodes.last() != Some(&node) {
                memory::push(&mut nodes, node)?;
            }
            positions[at] = nodes.len() as i64 - 1;
        }
        Ok(())
    })?;
    Ok((Buffer::copy_of(&nodes)?, positions))
}
