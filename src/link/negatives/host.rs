//! The negatives that are not uniform destinations, through `cpu/replace.rs`.
//!
//! They are drawn on the host, wherever the graph is. A tensor becomes a slice in two steps: an
//! `Array` or a copy keeps it readable, and the slice borrows that.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::options::Negatives;
use super::{Listed, TargetTimes};
use crate::cpu::corrupt::{Candidates, Known};
use crate::cpu::negative_slots::Slots;
use crate::cpu::node_pool::{NodePool, NodeWeights};
use crate::cpu::partners::{End, History, Partners};
use crate::cpu::replace::{Replacement, Rule};
use crate::graph::indexes::node_times::{ByTime, NodeTimes};
use crate::graph::indexes::time_keys::{bounds, known_by};
use crate::graph::relation::Relation;
use crate::graph::{Graph, NodeSet};
use crate::link::fetched::Detail;
use crate::primitives::ids::host_copy;
use crate::runtime::error::{Result, error};
use crate::runtime::memory::Buffer;
use crate::runtime::rng::Key;
use crate::runtime::tensor::Array;

/// What a [`NodePool`] is made of.
pub(super) struct Pool<'a> {
    count: usize,
    /// If the nodes are dated: their times, and the last key that each target knows of.
    dated: Option<(Arc<NodeTimes>, Arc<ByTime>, Buffer<i64>)>,
    table: Option<&'a Tensor>,
}

impl<'a> Pool<'a> {
    pub(super) fn new(
        nodes: &NodeSet,
        time: TargetTimes<'_>,
        table: Option<&'a Tensor>,
    ) -> Result<Self> {
        let mut dated = None;
        if let Some((name, times)) = time
            && let Some(nodes) = nodes.times(name)?
        {
            let (nodes, by) = (nodes.on_host()?, host_copy(&known_by(nodes.kind, times)?)?);
            dated = Some((Arc::clone(&nodes), nodes.by_time()?, by));
        }
        Ok(Self { count: nodes.count, dated, table })
    }

    pub(super) fn arrays(&self) -> Result<PoolArrays<'_>> {
        let tensors = match &self.dated {
            Some((nodes, ranked, _)) => {
                [Some(&*nodes.keys), Some(&*ranked.keys), ranked.order.as_deref()]
            }
            None => [None; 3],
        };
        let [by_id, by_rank, order] =
            tensors.map(|it| it.map(|keys| Array::vector("time", keys)).transpose());
        let table = self.table.map(|table| Array::new("weight", table)).transpose()?;
        Ok(PoolArrays { pool: self, times: [by_id?, by_rank?, order?], table })
    }
}

pub(super) struct PoolArrays<'a> {
    pool: &'a Pool<'a>,
    /// The nodes' keys by id and by rank, and the node of each rank.
    times: [Option<Array<'a>>; 3],
    table: Option<Array<'a>>,
}

impl PoolArrays<'_> {
    pub(super) fn slices(&self) -> Result<NodePool<'_>> {
        let [by_id, by_rank, order] =
            self.times.each_ref().map(|it| it.as_ref().map(Array::ids_as::<i64>).transpose());
        let Pool { count, dated, .. } = self.pool;
        let known = by_rank?.zip(dated.as_ref()).map(|(times, (.., by))| Known { times, by });
        let weights = self.table.as_ref().map(|table| {
            let (by_id, totals) = table.slice().split_at(*count);
            NodeWeights { by_id, totals }
        });
        let ranked = Candidates { count: *count, known, order: order? };
        Ok(NodePool { ranked, times: by_id?, weights })
    }
}

/// What a [`Rule`] is made of.
pub(super) struct RuleParts {
    partners: Arc<Partners>,
    known_by: Option<Buffer<i64>>,
    now: Option<Buffer<i64>>,
    always: i64,
}

impl RuleParts {
    /// If `edges` have no times but mirror one of `siblings`, they take its times. Partners that
    /// were `fetched` stand in for those in `edges`.
    pub(super) fn new(
        (edges, siblings): (&Relation, &[Relation]),
        (kept, relation): (End, Option<&str>),
        time: TargetTimes<'_>,
        is_historical: bool,
        fetched: Option<Arc<Partners>>,
    ) -> Result<Self> {
        let timeline = time.map(|(name, _)| edges.edge_timeline(siblings, name)).transpose()?;
        let Some((timeline, (_, times))) = timeline.flatten().zip(time) else {
            let partners = fetched.map_or_else(|| edges.partners_in(relation, kept), Ok)?;
            return Ok(Self { partners, known_by: None, now: None, always: i64::MIN });
        };
        let kind = timeline.kind;
        // The sampler makes the checks of these times.
        let now = || host_copy(&bounds(kind, times, None, &mut Vec::new())?.f_select(1, 1)?);
        Ok(Self {
            partners: fetched.map_or_else(|| timeline.partners_in(edges, relation, kept), Ok)?,
            known_by: Some(host_copy(&known_by(kind, times)?)?),
            now: is_historical.then(now).transpose()?,
            always: least_key(kind)?,
        })
    }

    pub(super) fn slices(&self) -> Rule<'_> {
        let Self { partners, known_by, now, always } = self;
        Rule { partners, known_by: known_by.as_deref(), now: now.as_deref(), always: *always }
    }
}

/// The key of the least time of a dtype, which marks a pair that is ruled out at every time. An
/// unsigned 0 is too likely to be a real time for that.
fn least_key(kind: Kind) -> Result<i64> {
    Ok(match kind {
        Kind::Int8 => i8::MIN.into(),
        Kind::Int16 => i16::MIN.into(),
        Kind::Int => i32::MIN.into(),
        Kind::Int64 | Kind::Uint8 => i64::MIN,
        _ => host_copy(&known_by(kind, &Tensor::f_from_slice(&[f64::NEG_INFINITY])?)?)?[0],
    })
}

/// What a [`Replacement`] is made of.
struct Parts<'a> {
    pool: Pool<'a>,
    /// The graph's edges, the targets' known pairs, and the edges that a split held out.
    rules: [Option<RuleParts>; 3],
    history: Option<Arc<History>>,
}

impl Graph {
    /// Draws at least one negative for each target of a list. `negatives` have been prepared.
    pub(super) fn draw_on_host(
        &self,
        list: &Listed<'_>,
        negatives: &Negatives,
        time: TargetTimes<'_>,
        key: Key,
    ) -> Result<Slots> {
        let edges = &self.relations[list.targets.edge_type];
        let [source, destination] = End::BOTH.map(|end| {
            negatives.replaces(end).then(|| self.parts(list, negatives, time, end)).transpose()
        });
        let parts = [source?, destination?];
        let [source, destination] =
            parts.each_ref().map(|it| it.as_ref().map(|it| it.pool.arrays()).transpose());
        let pools = [source?, destination?];

        let mut ends = [None, None];
        for (end, out) in End::BOTH.into_iter().zip(&mut ends) {
            let (Some(parts), Some(pool)) = (end.of(parts.each_ref()), end.of(pools.each_ref()))
            else {
                continue;
            };
            *out = Some(Replacement {
                kept: list.nodes(end.other()),
                replaced: list.nodes(end),
                relations: list.relations.as_deref(),
                rules: parts.rules[..2].iter().flatten().map(RuleParts::slices).collect(),
                held_out: parts.rules[2].as_ref().map(RuleParts::slices),
                pool: pool.slices()?,
                exclude_loops: edges.source == edges.destination,
                history: parts.history.as_deref().map(|history| (history, negatives.historical)),
            });
        }
        let shape = (list.len(), negatives.count);
        match negatives.shared && list.len() > 0 {
            true => Slots::draw_shared(&ends, shape, key),
            false => Slots::draw(&ends, shape, key),
        }
    }

    /// What it takes to replace `end`.
    fn parts<'a>(
        &self,
        list: &Listed<'_>,
        negatives: &'a Negatives,
        time: TargetTimes<'_>,
        end: End,
    ) -> Result<Parts<'a>> {
        let (edge_type, kept) = (list.targets.edge_type, end.other());
        let (edges, is_historical) = (&self.relations[edge_type], negatives.historical > 0.0);
        let mut history = None;
        if let Some((name, _)) = time.filter(|_| is_historical) {
            let timeline = edges.edge_timeline(&self.relations, name)?.ok_or_else(|| {
                error!(
                    "historical negatives need to know which edges are earlier than a target, but \
                     {:?} has no edge attribute '{name}'; give it one, or leave out historical",
                    self.edge_types()[edge_type]
                )
            })?;
            history = Some(match list.targets.fetched {
                Some(fetched) => {
                    Arc::new(History::new(&fetched.of(edge_type, kept, Detail::Times))?)
                }
                None => timeline.history(edges, kept)?,
            });
        }
        let relation = list.targets.relations.as_ref().map(|it| it.attribute.as_str());
        let mut fetched = list.targets.fetched_partners(kept);
        let [own, known, held_out] = self.ruling_out(&list.targets).map(|edges| {
            let parts = |edges| {
                RuleParts::new(edges, (kept, relation), time, is_historical, fetched.take())
            };
            edges.map(parts).transpose()
        });
        let node_type = edges.node_type(end);
        let table = negatives.weights.get(&node_type).map(|table| &**table);
        let pool = Pool::new(&self.nodes[node_type], time, table)?;
        Ok(Parts { pool, rules: [own?, known?, held_out?], history })
    }
}
