//! Negatives that replace either end of a target, by weight or with an earlier partner.
//!
//! A candidate is drawn from all the nodes that exist, and again if it is ruled out. If that keeps
//! failing, the draw is made from the gaps between the nodes that are ruled out. Both ways give
//! each free node a chance in proportion to its weight, and neither reads more than the kept end's
//! edges.

use super::node_pool::{Gaps, NodePool};
use super::order::sort;
use super::partners::{History, Partners, Row};
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory;
use crate::runtime::parallel::Pace;
use crate::runtime::rng::Rng;

/// How many candidates are tried before those that are free are listed.
const TRIALS: usize = 32;

/// Edges whose pairs of nodes cannot be negatives, by the end that the negatives keep.
#[derive(Clone, Copy)]
pub(crate) struct Rule<'a> {
    pub(crate) partners: &'a Partners,
    /// If the edges are dated: for each target, the greatest key that is not in its future.
    pub(crate) known_by: Option<&'a [i64]>,
    /// If they are dated and histories are drawn from: for each target, the least key that is not
    /// in its past.
    pub(crate) now: Option<&'a [i64]>,
    /// An edge with this key or a lower one has no real time, and holds at every time.
    pub(crate) always: i64,
}

impl Rule<'_> {
    pub(crate) fn known_by(self, target: usize) -> i64 {
        self.known_by.map_or(i64::MAX, |keys| keys[target])
    }

    /// Whether the kept end has an edge with `node` at the very time of `target`.
    fn links_now(self, row: Row<'_>, target: usize, node: usize) -> bool {
        let next = self.now.and_then(|now| row.next_time(node, now[target]));
        row.first_time(node).is_some_and(|time| time <= self.always)
            || next.is_some_and(|time| time <= self.known_by(target))
    }
}

/// How one end of some targets is replaced.
pub(crate) struct Replacement<'a> {
    /// For each target, the node that its negatives keep, and the one that they replace.
    pub(crate) kept: &'a [i64],
    pub(crate) replaced: &'a [i64],
    /// Each target's relation, if only the edges of that one count.
    pub(crate) relations: Option<&'a [i64]>,
    /// The graph's own edges come first.
    pub(crate) rules: Vec<Rule<'a>>,
    /// It holds only for the targets that are among its pairs.
    pub(crate) held_out: Option<Rule<'a>>,
    pub(crate) pool: NodePool<'a>,
    pub(crate) exclude_loops: bool,
    /// The history of the graph's own edges, and the share of the negatives that come from it.
    pub(crate) history: Option<(&'a History, f64)>,
}

/// One target, and what rules its negatives out.
pub(crate) struct Target<'a> {
    from: &'a Replacement<'a>,
    position: usize,
    /// The rules that hold for it, each with the edges of the kept end.
    rules: [Option<(Rule<'a>, Row<'a>)>; 3],
    /// How many nodes exist by its time.
    existing: usize,
    /// Its earlier partners that can be negatives, once they have been listed.
    partners: Option<Vec<usize>>,
}

/// The gaps of the last target that needed them. The next one often has the same.
#[derive(Default)]
pub(crate) struct LastGaps(Option<(Situation, Gaps)>);

/// All that decides a target's gaps: the kept end and the relation, the replaced end unless a rule
/// has it, how many nodes exist, and the last key that it knows of in each rule that holds for it.
type Situation = ((usize, Option<i64>), Option<usize>, usize, [Option<i64>; 3]);

impl Replacement<'_> {
    pub(crate) fn target(&self, position: usize) -> Target<'_> {
        let (kept, replaced) = (self.kept[position].index(), self.replaced[position].index());
        let relation = self.relations.map(|relations| relations[position]);
        let held_out = self
            .held_out
            .filter(|it| it.partners.row_in(kept, relation).first_time(replaced).is_some());
        let mut rules = self.rules.iter().copied().chain(held_out);
        Target {
            from: self,
            position,
            rules: std::array::from_fn(|_| {
                rules.next().map(|it| (it, it.partners.row_in(kept, relation)))
            }),
            existing: self.pool.ranked.existing(position),
            partners: None,
        }
    }
}

impl<'a> Target<'a> {
    /// Its nodes that can be none of its negatives, whatever the edges.
    pub(crate) fn own_nodes(&self) -> impl Iterator<Item = usize> + use<> {
        let Replacement { kept, replaced, exclude_loops, .. } = self.from;
        let kept = exclude_loops.then_some(kept[self.position].index());
        kept.into_iter().chain([replaced[self.position].index()])
    }

    /// For each rule that holds for it: the kept end's edges, and the last key that it knows of.
    pub(crate) fn edges(&self) -> impl Iterator<Item = (Row<'a>, i64)> {
        self.rules.iter().flatten().map(|(rule, row)| (*row, rule.known_by(self.position)))
    }

    fn is_linked(&self, node: usize) -> bool {
        self.edges().any(|(row, by)| row.first_time(node).is_some_and(|time| time <= by))
    }

    /// A negative and the log of its chance in the pool, unless there is none to draw.
    pub(crate) fn draw(
        &mut self,
        rng: &mut Rng,
        last: &mut LastGaps,
    ) -> Result<Option<(usize, f32)>> {
        let mut node = None;
        if let Some((history, share)) = self.from.history
            && rng.unit() < share
        {
            node = self.earlier_partner(history, rng)?;
        }
        if node.is_none() {
            node = self.stranger(rng, last)?;
        }
        Ok(node.map(|node| (node, self.from.pool.log_chance(node, self.existing))))
    }

    /// A node that the kept end is not known to be linked to.
    fn stranger(&self, rng: &mut Rng, last: &mut LastGaps) -> Result<Option<usize>> {
        let pool = self.from.pool;
        for _ in 0..TRIALS {
            let Some(node) = pool.draw(0..self.existing, rng)? else { return Ok(None) };
            if self.own_nodes().all(|own| own != node) && !self.is_linked(node) {
                return Ok(Some(node));
            }
        }
        let situation = self.situation();
        let gaps = match last.0.take() {
            Some((theirs, gaps)) if theirs == situation => gaps,
            _ => self.gaps()?,
        };
        last.0.insert((situation, gaps)).1.draw(pool, rng)
    }

    fn situation(&self) -> Situation {
        let [kept, replaced] =
            [self.from.kept, self.from.replaced].map(|it| it[self.position].index());
        let keys = self.rules.map(|it| it.map(|(rule, _)| rule.known_by(self.position)));
        let relation = self.from.relations.map(|relations| relations[self.position]);
        (
            (kept, relation),
            Some(replaced).filter(|&node| !self.is_linked(node)),
            self.existing,
            keys,
        )
    }

    fn gaps(&self) -> Result<Gaps> {
        let (pool, mut pace) = (self.from.pool, Pace::default());
        let mut ranks: Vec<_> = self.own_nodes().map(|node| pool.rank(node)).collect();
        for (row, by) in self.edges() {
            for (edge, partner) in row.partners.iter().enumerate() {
                pace.advance(1)?;
                // The known pairs may name nodes that the graph does not have.
                if row.time(edge) <= by && partner.index() < pool.ranked.count {
                    memory::push(&mut ranks, pool.rank(partner.index()))?;
                }
            }
        }
        sort(&mut ranks)?;
        Gaps::new(pool, self.existing, &ranks)
    }

    /// Uniform among the nodes that the kept end was linked to before the target's time, but is not
    /// at that time.
    fn earlier_partner(&mut self, history: &History, rng: &mut Rng) -> Result<Option<usize>> {
        let Self { from, position, rules, .. } = *self;
        let now = from.rules[0].now.map_or(i64::MIN, |now| now[position]);
        let met = history.before(from.kept[position].index(), now);
        let is_free = |&node: &usize| {
            self.own_nodes().all(|own| own != node)
                && from.pool.exists(node, position)
                && from.pool.weight(node) > 0.0
                && !rules.iter().flatten().any(|(rule, row)| rule.links_now(*row, position, node))
        };
        if self.partners.is_none() {
            let mut trials =
                (0..TRIALS.min(met.len())).map(|_| met[rng.below(met.len())][1].index());
            if let Some(node) = trials.find(is_free) {
                return Ok(Some(node));
            }
            let mut free = Vec::new();
            for node in met.iter().map(|meeting| meeting[1].index()).filter(is_free) {
                memory::push(&mut free, node)?;
            }
            self.partners = Some(free);
        }
        let free = self.partners.as_deref().unwrap_or_default();
        Ok((!free.is_empty()).then(|| free[rng.below(free.len())]))
    }
}
