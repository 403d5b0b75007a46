//! Several hops of sampling and relabelling, with the results of `cpu/hops.rs`.
//!
//! The host waits for the GPU once for each hop. To that end, a hop is planned before the host
//! knows how many nodes the previous hop added, with room for the most that it could have. One wait
//! then tells both that number and how many edges this hop takes. The last hop is filled into room
//! for the most edges that its fanouts allow, and waits afterwards.

use tch::{Kind, Tensor};

use super::relabel::{Fresh, Numbered};
use super::rows::{Listed, Plan, Selection, Taken};
use super::{Gpu, select};
use crate::cpu::hops::{Frontier, HopOptions, hop_key};
use crate::runtime::error::Result;
use crate::runtime::rng::Key;

/// What all the hops of one call share.
pub(crate) struct Sampling<'a> {
    pub(crate) gpu: &'a Gpu,
    /// Each with its source and destination node types. A hop fills in its fanout, its key and the
    /// options.
    pub(crate) relations: Vec<(Selection<'a>, usize, usize)>,
    pub(crate) num_nodes: Vec<usize>,
    /// The dtypes of the offsets and of the node ids.
    pub(crate) kinds: (Kind, Kind),
    pub(crate) options: HopOptions,
    pub(crate) key: Key,
}

/// See [`crate::cpu::hops::Hops`].
pub(crate) struct Hops {
    pub(crate) nodes: Vec<Tensor>,
    pub(crate) seed_index: Option<Vec<Tensor>>,
    pub(crate) num_visited: Vec<Vec<usize>>,
    pub(crate) edges: Vec<Vec<Taken>>,
}

/// Sizes, each known or still on the device.
type Sizes = Vec<std::result::Result<usize, Tensor>>;

fn counts(nodes: &[Numbered]) -> Sizes {
    let count = |nodes: &Numbered| {
        nodes.count.as_ref().map(Tensor::shallow_clone).map_or(Ok(nodes.ids.numel()), Err)
    };
    nodes.iter().map(count).collect()
}

impl Sampling<'_> {
    /// Waits for the GPU once, and reads all the sizes in `lists`.
    fn wait<const N: usize>(&self, lists: [Sizes; N]) -> Result<[Vec<usize>; N]> {
        let unknown: Vec<_> =
            lists.iter().flatten().filter_map(|size| size.as_ref().err()).collect();
        let mut read = self.gpu.wait(&unknown)?.into_iter();
        Ok(lists.map(|list| {
            list.into_iter().map(|size| size.unwrap_or_else(|_| read.next().unwrap_or(0))).collect()
        }))
    }

    /// Checked copies of the seeds of each type.
    fn start(&self, seeds: &[Option<&Tensor>]) -> Result<Vec<Numbered>> {
        let (mut nodes, mut before, kind) = (Vec::new(), 0, self.kinds.1);
        for (seeds, &count) in seeds.iter().zip(&self.num_nodes) {
            let ids = match seeds {
                Some(seeds) => select::copy_ids(self.gpu, seeds, count, kind)?,
                None => self.gpu.empty(0, kind)?,
            };
            let range = before..before + ids.numel();
            before = range.end;
            let seeds = self
                .options
                .disjoint
                .then(|| crate::runtime::torch::range_beside(&ids, range, kind))
                .transpose()?;
            nodes.push(Numbered { ids, seeds, count: None });
        }
        Ok(nodes)
    }

    /// Plans a hop for the nodes of each type from `done` on.
    fn plan<'s>(
        &'s self,
        hop: usize,
        fanouts: &'s [usize],
        nodes: &[Numbered],
        done: &[usize],
    ) -> Result<Vec<Plan<'s>>> {
        let plan =
            |(at, &(selection, source, destination)): (usize, &(Selection<'s>, usize, usize))| {
                let (known, start) = (&nodes[destination], done[destination]);
                let rest =
                    |ids: &Tensor| ids.f_narrow(0, start as i64, (ids.numel() - start) as i64);
                let (rows, seed_index) =
                    (rest(&known.ids)?, known.seeds.as_ref().map(rest).transpose()?);
                let listed = Listed {
                    nodes: &rows,
                    seed_index: seed_index.as_ref(),
                    start,
                    end: known.count.as_ref(),
                };
                let types = (self.relations.len(), self.num_nodes.len());
                let HopOptions { replace, labor, latest, .. } = self.options;
                let key = hop_key(self.key, labor, (hop, at, source), types);
                let fanouts = &fanouts[at..=at];
                Selection { fanouts, replace, labor, latest, key, ..selection }
                    .plan(self.gpu, listed)
            };
        self.relations.iter().enumerate().map(plan).collect()
    }

    /// One hop that keeps the graph's ids.
    pub(crate) fn neighbors(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[usize],
    ) -> Result<Vec<Taken>> {
        let nodes = self.start(seeds)?;
        let plans = self.plan(0, fanouts, &nodes, &vec![0; nodes.len()])?;
        let totals = || self.wait([totals(&plans)?]).map(|[totals]| totals);
        let fill = |rooms: &[usize]| -> Result<Vec<_>> {
            let kinds = (self.kinds.0, Some(self.kinds.1));
            plans.iter().zip(rooms).map(|(plan, &room)| plan.fill(room, kinds, false)).collect()
        };
        let (taken, totals) = match plans.iter().map(Plan::guess).collect::<Option<Vec<_>>>() {
            Some(rooms) => (fill(&rooms)?, totals()?),
            None => totals().and_then(|totals| Ok((fill(&totals)?, totals)))?,
        };
        let rows = self.relations.iter().map(|relation| nodes[relation.2].ids.numel());
        taken
            .into_iter()
            .zip(rows)
            .zip(totals)
            .map(|((taken, rows), total)| taken.cut(rows, total))
            .collect()
    }

    pub(crate) fn hops(
        &self,
        seeds: &[Option<&Tensor>],
        fanouts: &[Vec<usize>],
        frontier: Frontier,
    ) -> Result<Hops> {
        let (mut nodes, mut num_visited, mut edges) =
            (self.start(seeds)?, Vec::<Vec<usize>>::new(), Vec::new());
        for (hop, counts_by_type) in fanouts.iter().enumerate() {
            let done = num_visited.last().filter(|_| frontier == Frontier::New).cloned();
            let done = done.unwrap_or_else(|| vec![0; nodes.len()]);
            let before = counts(&nodes);
            let plans = self.plan(hop, counts_by_type, &nodes, &done)?;
            let is_last = hop + 1 == fanouts.len();
            let guesses = plans.iter().map(Plan::guess).collect::<Option<Vec<_>>>();

            let (sampled, before, totals) = match guesses.filter(|_| is_last) {
                Some(rooms) => {
                    let sampled = self.fill(&plans, &rooms, &mut nodes, frontier)?;
                    let [before, totals, after] =
                        self.wait([before, totals(&plans)?, counts(&nodes)])?;
                    cut(&mut nodes, &after)?;
                    (sampled, before, totals)
                }
                None => {
                    let [counts, totals] = self.wait([before, totals(&plans)?])?;
                    cut(&mut nodes, &counts)?;
                    (self.fill(&plans, &totals, &mut nodes, frontier)?, counts, totals)
                }
            };
            let rows = self.relations.iter().map(|relation| before[relation.2] - done[relation.2]);
            let sampled = sampled.into_iter().zip(rows).zip(totals);
            edges.push(
                sampled
                    .map(|((taken, rows), total)| taken.cut(rows, total))
                    .collect::<Result<_>>()?,
            );
            num_visited.push(before);
        }
        if nodes.iter().any(|nodes| nodes.count.is_some()) {
            let [after] = self.wait([counts(&nodes)])?;
            cut(&mut nodes, &after)?;
        }
        num_visited.push(nodes.iter().map(|nodes| nodes.ids.numel()).collect());
        let (nodes, seeds): (_, Vec<_>) = nodes.into_iter().map(|it| (it.ids, it.seeds)).unzip();
        Ok(Hops { nodes, seed_index: seeds.into_iter().collect(), num_visited, edges })
    }

    fn fill(
        &self,
        plans: &[Plan<'_>],
        rooms: &[usize],
        nodes: &mut [Numbered],
        frontier: Frontier,
    ) -> Result<Vec<Taken>> {
        let mut sampled = Vec::new();
        for ((plan, &room), &(_, source, destination)) in
            plans.iter().zip(rooms).zip(&self.relations)
        {
            let with_rows = self.options.disjoint || frontier == Frontier::New;
            let mut taken = plan.fill(room, (self.kinds.0, Some(self.kinds.1)), with_rows)?;
            let (total, seed_index) =
                (plan.total()?, nodes[destination].seeds.as_ref().map(Tensor::shallow_clone));
            let fresh = Fresh {
                ids: &taken.indices,
                count: Some(&total),
                seeds: taken.rows.as_ref().zip(seed_index.as_ref()),
            };
            taken.indices = nodes[source].relabel(self.gpu, fresh)?;
            sampled.push(taken);
        }
        Ok(sampled)
    }
}

fn totals(plans: &[Plan<'_>]) -> Result<Sizes> {
    plans.iter().map(|plan| plan.total().map(Err)).collect()
}

fn cut(nodes: &mut [Numbered], counts: &[usize]) -> Result<()> {
    nodes.iter_mut().zip(counts).try_for_each(|(nodes, &count)| nodes.cut(count))
}
