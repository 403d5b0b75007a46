//! Where a batch's targets and negatives stand among its seeds.
//!
//! The ends of all the pairs are listed by node type, and then numbered. A target's two ends are
//! listed once, however many negatives it has, and so is a shared negative. This all happens on the
//! host, and the results go to the targets' device.

use bytemuck::Pod;
use tch::{Kind, Tensor};

use super::Links;
use super::hiding::Hidden;
use super::negatives::Listed;
use super::placed::{Placed, filled};
use crate::cpu::negative_slots::Slots;
use crate::cpu::partners::End;
use crate::cpu::relabel::Relabeler;
use crate::cuda;
use crate::graph::Graph;
use crate::neighbor::options::SampleOptions;
use crate::primitives::select::select_valid;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{self, Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::{Shared, TensorId};
use crate::runtime::torch;

/// One list of targets with its negatives.
pub(super) struct Scored<'a> {
    pub(super) list: Listed<'a>,
    pub(super) slots: Slots,
    /// The target and the column of each negative to hide. `None` stands for all that are not
    /// masked.
    pub(super) to_hide: Option<Vec<(usize, usize)>>,
}

/// Hands buffers to torch, on the device of a tensor.
#[derive(Clone, Copy)]
struct Beside<'a>(&'a Tensor);

impl Beside<'_> {
    fn tensor<T: Pod>(self, values: Buffer<T>, kind: Kind, shape: &[usize]) -> Result<Tensor> {
        let tensor =
            values.into_shaped(kind, &Vec::from_iter(shape.iter().map(|&it| it as i64)))?;
        if cuda::is_cuda(self.0) { torch::moved_beside(&tensor, self.0, true) } else { Ok(tensor) }
    }

    fn ids<I: TensorId>(self, ids: &[i64]) -> Result<Tensor> {
        self.tensor(Ids::I64(ids).convert::<I>()?, I::KIND, &[ids.len()])
    }
}

/// The ends of one node type, with their times if each has its own.
#[derive(Default)]
struct Ends {
    nodes: Vec<i64>,
    times: Vec<Tensor>,
}

impl Ends {
    /// Lists one end of some targets, and then the negatives that replace it. Returns where they
    /// start.
    fn push(
        &mut self,
        Scored { list, slots, .. }: &Scored<'_>,
        end: End,
        has_times: bool,
    ) -> Result<usize> {
        let (start, own) = (self.nodes.len(), list.nodes(end));
        // For each end, the row of `list.times` that it takes.
        let mut rows = memory::collect((0..own.len()).map(|row| row as i64))?;
        memory::extend(&mut self.nodes, 0..own.len(), |row| own[row])?;
        let mut pace = Pace::default();
        for slot in filled(slots, end) {
            pace.advance(1)?;
            memory::push(&mut self.nodes, slots.nodes[slot])?;
            if has_times {
                let row = if slots.is_shared { own.len() } else { slot / slots.width };
                memory::push(&mut rows, row as i64)?;
            }
        }
        if let Some(times) = list.times.as_ref().filter(|_| has_times) {
            let rows = Beside(times).ids::<i64>(&rows)?;
            self.times.push(select_valid(&times.f_detach()?, &rows, true)?);
        }
        Ok(start)
    }

    /// The seeds, and the position of each end among them.
    fn number<I: Id>(&self, is_disjoint: bool) -> Result<(Buffer<I>, Buffer<I>)> {
        let mut nodes = Ids::I64(&self.nodes).convert::<I>()?;
        I::ensure_holds(nodes.len(), "seeds")?;
        if is_disjoint {
            return Ok((nodes, id::range(self.nodes.len())?));
        }
        let mut seeds = Relabeler::new(Buffer::default(), id::bounds(&nodes).unwrap_or_default());
        seeds.relabel(&mut nodes)?;
        Ok((seeds.into_unique(), nodes))
    }

    fn joined_times(&self) -> Result<Option<Shared>> {
        ensure_one_dtype(&self.times)?;
        let join = || Tensor::f_cat(&self.times, 0).map(Shared::from);
        Ok((!self.times.is_empty()).then(join).transpose()?)
    }
}

/// Joining times of different dtypes would round integers to floats.
pub(super) fn ensure_one_dtype(times: &[Tensor]) -> Result<()> {
    ensure!(
        times.windows(2).all(|pair| pair[0].f_kind().ok() == pair[1].f_kind().ok()),
        "the times of all the target edges must have one dtype"
    );
    Ok(())
}

impl Graph {
    /// The batch of some lists, on the device of `like`. `I` is the width of the graph's ids.
    pub(super) fn lay_out<I: TensorId>(
        &self,
        lists: &[Scored<'_>],
        mut options: SampleOptions,
        tells_ends: bool,
        like: &Tensor,
    ) -> Result<Links> {
        let (beside, is_disjoint) = (Beside(like), options.is_disjoint());
        let time = options.time.as_mut().filter(|time| time.cutoff.is_none());
        let mut ends: Vec<_> = self.nodes.iter().map(|_| Ends::default()).collect();
        let mut starts = Vec::new();
        for scored in lists {
            let edges = &self.relations[scored.list.targets.edge_type];
            let [source, destination] =
                End::BOTH.map(|end| ends[edges.node_type(end)].push(scored, end, time.is_some()));
            starts.push([(edges.source, source?), (edges.destination, destination?)]);
        }
        if let Some(time) = time {
            time.seed_times = ends.iter().map(Ends::joined_times).collect::<Result<_>>()?;
        }
        let numbered = ends.iter().map(|ends| ends.number::<I>(is_disjoint));
        let (seeds, positions): (Vec<_>, Vec<_>) = numbered.collect::<Result<_>>()?;

        let (mut links, mut hidden) = (Links::default(), Vec::new());
        for (Scored { list, slots, to_hide }, starts) in lists.iter().zip(starts) {
            let own = starts.map(|(node_type, start)| &positions[node_type][start..]);
            let placed = Placed::new(slots, list.len(), own)?;
            let index = placed.edge_label_index()?;
            let some = to_hide.as_deref().map(|some| placed.pairs_with(some)).transpose()?;
            let (types, pairs) = (starts.map(|it| it.0), some.as_deref().unwrap_or(&index));
            let mut pairs = hidden_pairs(list, pairs, (&seeds, types), is_disjoint, beside)?;
            if let Some(relations) = &list.relations {
                links.edge_label_type.push(beside.ids::<i64>(&placed.spread(relations, None)?)?);
                if list.targets.inverses.is_some() {
                    pairs.relations = Some(
                        placed
                            .spread(relations, to_hide.as_deref())?
                            .repeat(1 + usize::from(is_disjoint)),
                    );
                }
            }
            hidden.push(pairs);

            let (total, shape) = (index.len() / 2, [list.len(), slots.width]);
            let mut labels = Buffer::<f32>::zeroed(total)?;
            labels[..list.len()].fill(1.0);
            links.edge_label_index.push(beside.tensor(index, I::KIND, &[2, total])?);
            links.edge_label.push(beside.tensor(labels, Kind::Float, &[total])?);
            links.negative_index.push(beside.tensor(placed.negative_index()?, I::KIND, &shape)?);
            links.negative_mask.push(beside.tensor(
                Buffer::copy_of(&slots.mask)?,
                Kind::Bool,
                &shape,
            )?);
            let log_chances = placed.by_target(&slots.log_chances)?;
            links.negative_log_prob.push(beside.tensor(log_chances, Kind::Float, &shape)?);
            if tells_ends {
                let is_source = placed.by_target(&slots.is_source)?;
                links.negative_is_src.push(beside.tensor(is_source, Kind::Bool, &shape)?);
            }
        }
        for seeds in seeds {
            let count = seeds.len();
            links.seeds.push(beside.tensor(seeds, I::KIND, &[count])?);
        }
        Ok(Links { options: self.hide_lists(&hidden, options)?, ..links })
    }
}

/// `pairs` are positions of sources, and then as many of destinations, among the `seeds` of two
/// node types.
fn hidden_pairs<'a, I: TensorId>(
    list: &'a Listed<'a>,
    pairs: &[I],
    (seeds, types): (&[Buffer<I>], [usize; 2]),
    is_disjoint: bool,
    beside: Beside<'_>,
) -> Result<Hidden<'a>> {
    // In a disjoint batch each pair is listed twice, once for the seed at either end.
    let count = pairs.len() / 2;
    let len = if is_disjoint { 2 * count } else { count };
    let nodes = |end: usize| {
        let (seeds, positions) = (&seeds[types[end]][..], &pairs[end * count..][..count]);
        let node = |at: usize| seeds[positions[if at < count { at } else { at - count }].index()];
        beside.tensor(id::tabulate(len, node)?, I::KIND, &[len])
    };
    let seed_index = || {
        // A seed's position runs through the seeds of each node type in turn.
        let before = types.map(|at| seeds[..at].iter().map(|seeds| seeds.len()).sum::<usize>());
        let seed = |at: usize| I::of(before[usize::from(at >= count)] + pairs[at].index());
        beside.tensor(id::tabulate(len, seed)?, I::KIND, &[len])
    };
    let seeds = is_disjoint.then(seed_index).transpose()?;
    Ok(Hidden { targets: &list.targets, src: nodes(0)?, dst: nodes(1)?, seeds, relations: None })
}
