//! Tests pairs of nodes for edges, and draws destinations that make none, from a [`Partners`]
//! index.

use super::id_table::home;
use super::partners::{Partners, Row};
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace};
use crate::runtime::rng::{Key, Rng};

/// Sources, each with a relation if those count.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    pub(crate) nodes: &'a [i64],
    pub(crate) relations: Option<&'a [i64]>,
}

impl Sources<'_> {
    #[inline(always)]
    fn row<'p>(&self, partners: &'p Partners, at: usize) -> Row<'p> {
        partners.row_in(self.nodes[at].index(), self.relations.map(|it| it[at]))
    }

    /// For each source, 1 if it has an edge to its destination, and else 0.
    pub(crate) fn have_edges(
        self,
        partners: &Partners,
        destinations: &[i64],
    ) -> Result<Buffer<u8>> {
        const CHUNK: usize = 2048;
        const LANES: usize = 64;

        let mut found = Buffer::new(destinations.len())?;
        parallel::for_each(found.chunks_mut(CHUNK).enumerate(), |(task, found)| {
            for (first, found) in (task * CHUNK..).step_by(LANES).zip(found.chunks_mut(LANES)) {
                let pairs = first..first + found.len();
                let relations = self.relations.map(|it| &it[pairs.clone()]);
                partners.find_all::<LANES>(
                    (&self.nodes[pairs.clone()], relations),
                    &destinations[pairs],
                    found,
                );
            }
            Ok(())
        })?;
        Ok(found)
    }
}

/// What the negatives of some sources are drawn from.
pub(crate) struct Strangers<'a> {
    pub(crate) sources: Sources<'a>,
    /// The pairs that are ruled out.
    pub(crate) linked: &'a [&'a Partners],
    pub(crate) num_nodes: usize,
    pub(crate) exclude_loops: bool,
    pub(crate) replace: bool,
    pub(crate) key: Key,
}

/// A set of nodes, in a hash table that is at most a quarter full.
#[derive(Default)]
struct Seen(Vec<i32>);

impl Seen {
    fn clear_for(&mut self, count: usize) -> Result<()> {
        self.0.clear();
        memory::resize(&mut self.0, 4 * count + 1, -1)
    }

    /// The slot that has the node, or that would.
    #[inline(always)]
    fn slot(&mut self, node: usize) -> &mut i32 {
        let mut slot = home(node as u64, self.0.len());
        while self.0[slot] >= 0 && self.0[slot].index() != node {
            slot = if slot + 1 == self.0.len() { 0 } else { slot + 1 };
        }
        &mut self.0[slot]
    }
}

impl Strangers<'_> {
    /// A row of `count` for each source, in random order, padded with -1.
    pub(crate) fn draw<I: Id>(&self, count: usize) -> Result<Buffer<I>> {
        let mut drawn = Buffer::new(self.sources.nodes.len().saturating_mul(count))?;
        let (count, step) = (count.max(1), (4096 / count.max(1)).max(1));
        type Scratch<'a> = (Vec<Row<'a>>, Seen, Vec<usize>);
        parallel::for_each_with(
            drawn.chunks_mut(step * count).enumerate(),
            |(rows, seen, free): &mut Scratch<'_>, (task, out)| {
                for (at, out) in (task * step..).zip(out.chunks_mut(count)) {
                    self.linked[0].prefetch(&self.sources.nodes[at..]);
                    rows.clear();
                    rows.extend(self.linked.iter().map(|partners| self.sources.row(partners, at)));
                    let own = self.exclude_loops.then_some(self.sources.nodes[at].index());
                    let most_taken = rows.iter().map(|row| row.partners.len()).sum::<usize>()
                        + if self.replace { 1 } else { count + 1 };
                    let rng = self.key.stream(at as u64);
                    match 2 * most_taken <= self.num_nodes {
                        true => self.by_trials((rows, own), rng, seen, out)?,
                        false => self.by_listing((rows, own), rng, free, out)?,
                    }
                }
                Ok(())
            },
        )?;
        Ok(drawn)
    }

    /// Where at least half of all nodes pass each trial.
    fn by_trials<I: Id>(
        &self,
        (rows, own): (&mut Vec<Row<'_>>, Option<usize>),
        mut rng: Rng,
        seen: &mut Seen,
        out: &mut [I],
    ) -> Result<()> {
        // A short row goes into the set, and a long one is searched.
        let is_short = |row: &Row<'_>| row.partners.len() <= 2 * out.len();
        let short = || rows.iter().filter(|row| is_short(row)).flat_map(|row| row.partners);
        seen.clear_for(short().count() + out.len() + 1)?;
        short().map(|it| it.index()).chain(own).for_each(|node| *seen.slot(node) = node as i32);
        rows.retain(|row| !is_short(row));
        let mut pace = Pace::default();
        for out in out {
            pace.advance(1)?;
            *out = loop {
                let node = rng.below(self.num_nodes);
                let slot = seen.slot(node);
                if *slot < 0 && rows.iter().all(|row| row.first_time(node).is_none()) {
                    *slot = if self.replace { -1 } else { node as i32 };
                    break I::of(node);
                }
            };
        }
        Ok(())
    }

    fn by_listing<I: Id>(
        &self,
        (rows, own): (&[Row<'_>], Option<usize>),
        mut rng: Rng,
        free: &mut Vec<usize>,
        out: &mut [I],
    ) -> Result<()> {
        let (none, mut pace) = (usize::MAX, Pace::default());
        free.clear();
        memory::extend(free, 0..self.num_nodes, |node| node)?;
        rows.iter()
            .flat_map(|row| row.partners)
            .map(|it| it.index())
            .chain(own)
            .for_each(|node| free[node] = none);
        free.retain(|&node| node != none);
        for out in out {
            pace.advance(1)?;
            *out = I::of(match (free.len(), self.replace) {
                (0, _) => none,
                (len, true) => free[rng.below(len)],
                (len, false) => free.swap_remove(rng.below(len)),
            });
        }
        Ok(())
    }
}
