//! A fixed number of distinct nodes around each seed, by a breadth-first search.
//!
//! The edge types that go first are followed from each node as soon as it is met. So a node can be
//! met at the end of a long path of those, and later by a shorter path. It then takes the shorter
//! one, and the row is sorted by hop at the end.

use std::collections::VecDeque;

use super::csr::Span;
use super::events::ALWAYS;
use super::hops::Sampling;
use super::id_table::home;
use super::period::of_row;
use super::runs::{Merged, Piece, Run, prefetch_reordered};
use super::sample::Bits;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve};
use crate::runtime::rng::{Key, Rng};

/// Edges are drawn so many at a time, so that their cache misses overlap.
const BATCH: usize = 32;
/// A row of up to so many edges is shuffled. In a longer one, a draw that repeats is made again.
const SHORT_ROW: usize = 64;

pub(crate) struct Contexts<'a, O, I> {
    pub(crate) sampling: &'a Sampling<'a, O, I>,
    pub(crate) budget: usize,
    pub(crate) hops: usize,
    /// For each relation: its fanout, and whether it goes first.
    pub(crate) relations: &'a [(usize, bool)],
}

/// `nodes`, `node_types`, `hops`, `parents` and `edge_types`; and `edge_ids`.
pub(crate) type Columns<O, I> = ([Buffer<I>; 5], Buffer<O>);

#[derive(Clone, Copy)]
struct Member {
    node: usize,
    node_type: usize,
    hop: usize,
    parent: usize,
    relation: usize,
    edge_id: usize,
}

/// The nodes that one seed has met.
#[derive(Default)]
struct Met {
    members: Vec<Member>,
    /// A hash table of positions in `members`, each plus one.
    slots: Vec<u32>,
    /// For each hop, the members whose other edge types are still to be followed.
    waiting: Vec<Vec<usize>>,
    /// The members whose first edge types are still to be followed.
    urgent: VecDeque<usize>,
}

impl Met {
    /// Adds a node, or shortens its path. Returns its position if it has done either.
    #[inline(always)]
    fn meet(&mut self, member: Member) -> Result<Option<usize>> {
        let hash = (member.node as u64).wrapping_add((member.node_type as u64) << 44);
        let mut slot = home(hash, self.slots.len());
        let at = loop {
            let Some(at) = (self.slots[slot] as usize).checked_sub(1) else {
                memory::push(&mut self.members, member)?;
                self.slots[slot] = self.members.len() as u32;
                break self.members.len() - 1;
            };
            let known = &mut self.members[at];
            if (known.node, known.node_type) == (member.node, member.node_type) {
                if known.hop <= member.hop {
                    return Ok(None);
                }
                *known = member;
                break at;
            }
            slot = if slot + 1 == self.slots.len() { 0 } else { slot + 1 };
        };
        if self.waiting.len() <= member.hop {
            memory::push(&mut self.waiting, Vec::new())?;
        }
        memory::push(&mut self.waiting[member.hop], at).map(|()| Some(at))
    }
}

/// Goes through one row's edges, from the latest back or in random order.
#[derive(Default)]
struct Cursor {
    row: Merged,
    rng: Rng,
    /// The ranks that have been drawn; in a short row, followed by all the others.
    ranks: Vec<usize>,
    num_drawn: usize,
    /// In a long row, the ranks that have been drawn.
    taken: Bits,
    batch: Vec<Piece>,
}

impl Cursor {
    fn start(&mut self, rng: Rng) -> Result<()> {
        (self.rng, self.num_drawn) = (rng, 0);
        self.ranks.clear();
        match self.row.len {
            ..=SHORT_ROW => memory::extend(&mut self.ranks, 0..self.row.len, |rank| rank),
            len => self.taken.fit(len),
        }
    }

    /// Replaces `batch` with up to `count` more edges.
    fn advance(&mut self, runs: &[Run<'_>], count: usize, latest: bool) -> Result<()> {
        let len = self.row.len;
        self.batch.clear();
        for nth in self.num_drawn..len.min(self.num_drawn + count) {
            let rank = if latest {
                len - 1 - nth
            } else if len <= SHORT_ROW {
                self.ranks.swap(nth, nth + self.rng.below(len - nth));
                self.ranks[nth]
            } else {
                let mut rank = self.rng.below(len);
                while self.taken.contains(rank) {
                    rank = self.rng.below(len);
                }
                self.taken.insert(rank);
                memory::push(&mut self.ranks, rank).map(|()| rank)?
            };
            let (run, position) = self.row.at(runs, rank);
            self.batch.push(Piece::one(run, position));
            runs[run].prefetch(Span { start: position, end: position + 1 });
        }
        self.num_drawn += self.batch.len();
        prefetch_reordered(runs, &self.batch);
        Ok(())
    }

    fn finish(&mut self) {
        if self.row.len > SHORT_ROW {
            self.taken.clear(0, &self.ranks);
        }
    }
}

/// What all the seeds of a call share.
struct Search<'a, O, I> {
    of: &'a Contexts<'a, O, I>,
    /// For each relation.
    runs: Vec<Vec<Run<'a>>>,
    /// For each node type: the relations into it that go first, and the others.
    into: Vec<[Vec<usize>; 2]>,
}

/// One seed's search.
struct Visit<'a, O, I> {
    search: &'a Search<'a, O, I>,
    seed: usize,
    key: Key,
    met: &'a mut Met,
    pace: Pace,
}

impl<O: Id, I: Id> Visit<'_, O, I> {
    fn is_full(&self) -> bool {
        self.met.members.len() >= self.search.of.budget
    }

    fn run(
        &mut self,
        (node_type, node): (usize, usize),
        [outer, inner]: &mut [Cursor; 2],
    ) -> Result<()> {
        let (search, none) = (self.search, usize::MAX);
        self.met.members.clear();
        self.met.urgent.clear();
        self.met.waiting.iter_mut().for_each(Vec::clear);
        self.met.slots.clear();
        memory::resize(&mut self.met.slots, 4 * search.of.budget + 1, 0)?;
        self.meet(Member { node, node_type, hop: 0, parent: none, relation: none, edge_id: none })?;
        self.follow_first(inner)?;
        let mut hop = 0;
        while hop < search.of.hops.min(self.met.waiting.len()) {
            for nth in 0..self.met.waiting[hop].len() {
                let at = self.met.waiting[hop][nth];
                // A member that has found a shorter path has been waiting for an earlier hop too.
                let Member { node_type, hop: own, .. } = self.met.members[at];
                for &relation in search.into[node_type][1].iter().filter(|_| own == hop) {
                    if self.is_full() {
                        return Ok(());
                    }
                    self.follow(at, relation, outer, Some(inner))?;
                }
            }
            hop += 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn meet(&mut self, member: Member) -> Result<()> {
        let Search { of, into, runs, .. } = self.search;
        if let Some(at) = self.met.meet(member)?.filter(|_| member.hop < of.hops) {
            let [first, others] = &into[member.node_type];
            first
                .iter()
                .chain(others)
                .take(4)
                .for_each(|&it| runs[it][0].prefetch_row(member.node));
            if !first.is_empty() {
                self.met.urgent.push_back(at);
            }
        }
        Ok(())
    }

    fn follow_first(&mut self, cursor: &mut Cursor) -> Result<()> {
        while let Some(at) = self.met.urgent.pop_front() {
            for &relation in &self.search.into[self.met.members[at].node_type][0] {
                self.follow(at, relation, cursor, None)?;
            }
        }
        Ok(())
    }

    /// Meets the sources of some of one member's edges. With `inner`, the first edge types of each
    /// are followed before the next is met.
    fn follow(
        &mut self,
        parent: usize,
        relation: usize,
        cursor: &mut Cursor,
        mut inner: Option<&mut Cursor>,
    ) -> Result<()> {
        let Search { of, runs, .. } = self.search;
        let (runs, edges) = (&runs[relation][..], &of.sampling.relations[relation]);
        let Member { node, hop, .. } = self.met.members[parent];
        let bounds = edges.times.map_or(ALWAYS, |(_, bounds)| of_row(bounds, None, self.seed));
        let late = of.sampling.source_times.get(relation).copied().flatten();
        let end = late.map_or(i64::MAX, |sources| of_row(sources.ends, None, self.seed));
        cursor.row.clear();
        for (at, run) in runs.iter().enumerate() {
            let mut span = run.row(node)?;
            if let Some(times) = run.times {
                let before = |times: &[i64], span: Span, bound| {
                    span.start + times[span.range()].partition_point(|&it| it < bound)
                };
                span.end = before(run.end_times.unwrap_or(times), span, bounds[1]);
                span.start =
                    if bounds[0] > i64::MIN { before(times, span, bounds[0]) } else { span.start };
            }
            cursor.row.push(runs, at, span);
        }
        // The draws go by the node, so that following it again meets the same neighbours.
        cursor.start(self.key.child(relation as u64).stream(node as u64))?;
        let (mut left, latest) =
            (of.relations[relation].0, of.sampling.options.latest && edges.times.is_some());
        while left > 0 && cursor.num_drawn < cursor.row.len && !self.is_full() {
            cursor.advance(runs, left.min(BATCH), latest)?;
            self.pace.advance(BATCH)?;
            for &Piece { run, span } in &cursor.batch {
                let (run, position) = (&runs[run], span.start);
                if self.is_full() || !run.has_source_by(position, end) {
                    continue;
                }
                left -= 1;
                let (node, edge_id) = (run.source(position), run.id(position));
                let node_type = edges.source;
                self.meet(Member { node, node_type, hop: hop + 1, parent, relation, edge_id })?;
                if let Some(inner) = inner.as_deref_mut().filter(|_| !self.met.urgent.is_empty()) {
                    self.follow_first(inner)?;
                }
            }
        }
        cursor.finish();
        self.pace.advance(1)
    }
}

/// Sorts the members by hop, if they are not in that order, with the hops that their paths now
/// have.
fn sort_by_hop(members: &mut Vec<Member>) -> Result<()> {
    let is_next =
        |it: &Member| members.get(it.parent).is_none_or(|parent| parent.hop + 1 == it.hop);
    if members.is_sorted_by_key(|member| member.hop) && members.iter().all(is_next) {
        return Ok(());
    }
    let mut order = memory::collect(0..members.len())?;
    order.sort_by_key(|&at| members[at].hop);
    for &at in &order[1..] {
        members[at].hop = members[members[at].parent].hop + 1;
    }
    order.sort_unstable_by_key(|&at| (members[at].hop, at));
    let mut places = memory::filled(members.len(), 0)?;
    order.iter().enumerate().for_each(|(place, &at)| places[at] = place);
    let moved = |it: Member| Member { parent: *places.get(it.parent).unwrap_or(&usize::MAX), ..it };
    *members = memory::collect(order.iter().map(|&at| moved(members[at])))?;
    Ok(())
}

impl<O: Id, I: Id> Contexts<'_, O, I> {
    /// A row of `budget` values for each of the valid `seeds`, which come with their types.
    pub(crate) fn around(&self, seeds: &[(usize, usize)]) -> Result<Columns<O, I>> {
        let (sampling, budget) = (self.sampling, self.budget);
        i32::ensure_holds(budget, "nodes of a context")?;
        let len = seeds.len().saturating_mul(budget);
        memory::ensure_available(len.saturating_mul(5 * size_of::<I>() + size_of::<O>()))?;
        let mut into = vec![[Vec::new(), Vec::new()]; sampling.num_nodes.len()];
        for (at, (edges, &(fanout, is_first))) in
            sampling.relations.iter().zip(self.relations).enumerate()
        {
            into[edges.destination][usize::from(!is_first)].extend((fanout > 0).then_some(at));
        }
        let runs = (0..sampling.relations.len()).map(|at| sampling.runs(at)).collect();
        let search = Search { of: self, runs, into };

        let column = || Buffer::<I>::new(len);
        let (mut columns, mut ids) =
            ([column()?, column()?, column()?, column()?, column()?], Buffer::new(len)?);
        let (mut left, mut ids_left) = (columns.each_mut().map(|it| &mut it[..]), &mut ids[..]);
        let step = (4096 / budget).max(1);
        let tasks = seeds.chunks(step).enumerate().map(|(task, seeds)| {
            let len = seeds.len() * budget;
            (
                task * step,
                seeds,
                left.each_mut().map(|it| carve(it, len)),
                carve(&mut ids_left, len),
            )
        });
        type Scratch = (Met, [Cursor; 2]);
        parallel::for_each_with(
            tasks,
            |(met, cursors): &mut Scratch, (first, seeds, mut columns, mut ids)| {
                for (seed, &start) in (first..).zip(seeds) {
                    let key = sampling.key.child(seed as u64);
                    Visit { search: &search, seed, key, met, pace: Pace::default() }
                        .run(start, cursors)?;
                    sort_by_hop(&mut met.members)?;
                    let [nodes, types, hops, parents, relations] =
                        columns.each_mut().map(|it| carve(it, budget));
                    write(&met.members, |it| it.node, nodes);
                    write(&met.members, |it| it.node_type, types);
                    write(&met.members, |it| it.hop, hops);
                    write(&met.members, |it| it.parent, parents);
                    write(&met.members, |it| it.relation, relations);
                    write(&met.members, |it| it.edge_id, carve(&mut ids, budget));
                }
                Ok(())
            },
        )?;
        Ok((columns, ids))
    }
}

#[inline(always)]
fn write<T: Id>(members: &[Member], field: impl Fn(&Member) -> usize, row: &mut [T]) {
    let (values, padding) = row.split_at_mut(members.len());
    values.iter_mut().zip(members).for_each(|(out, member)| *out = T::of(field(member)));
    padding.fill(T::of(usize::MAX));
}
