//! The choice of nodes in HGT's sampler (Hu et al., "Heterogeneous Graph Transformer", 2020).
//!
//! Each chosen node shares a budget of 1 equally among its in-edges of each type. A hop then draws
//! a fixed number of nodes of each type from those that have a budget, without replacement and in
//! proportion to its square. Giving each an exponential time of that rate, and taking the earliest,
//! is such a draw.

use super::hops::{HopNodes, Sampling};
use super::order::{least_first, sort};
use super::relabel::Relabeler;
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace};
use crate::runtime::rng::Key;

/// A node with more in-edges of one type shares its budget among so many random ones.
const MOST_EDGES: usize = 50;
/// The budget of a node that has been chosen. Adding to it leaves it so.
const CHOSEN: f64 = f64::NEG_INFINITY;
/// Which child of the call's key draws the nodes. The edges use the children from 0 up.
const CHOICES: u64 = u64::MAX / 2;

/// The nodes of one type that have been met.
struct Budgets<I> {
    met: Relabeler<I>,
    /// For each of those.
    budgets: Vec<f64>,
    chosen: Vec<I>,
    /// How many of `chosen` have shared out their budget.
    spent: usize,
}

impl<I: Id> Budgets<I> {
    fn choose(&mut self, count: usize, key: Key) -> Result<()> {
        self.spent = self.chosen.len();
        if count == 0 {
            return Ok(());
        }
        // Positive floats sort as their bits do.
        let mut times = Buffer::<[u64; 2]>::new(self.budgets.len())?;
        parallel::zip_chunks(&self.budgets, &mut times, |first, budgets, times| {
            for (at, (time, &budget)) in (first as u64..).zip(times.iter_mut().zip(budgets)) {
                let drawn = || (-key.stream(at).unit().ln() / (budget * budget)).to_bits();
                *time = [if budget > 0.0 { drawn() } else { u64::MAX }, at];
            }
            Ok(())
        })?;
        let count = count.min(times.len());
        least_first(&mut times, count)?;
        sort(&mut times[..count])?;
        for &[_, at] in times[..count].iter().take_while(|time| time[0] < u64::MAX) {
            self.budgets[at as usize] = CHOSEN;
            memory::push(&mut self.chosen, self.met.unique()[at as usize])?;
        }
        Ok(())
    }
}

impl<O: Id, I: Id> Sampling<'_, O, I> {
    /// For each node type: its valid `seeds`, and then up to `counts[hop][type]` nodes from each
    /// hop.
    pub(crate) fn choose_by_budget(
        &self,
        seeds: Vec<Buffer<I>>,
        counts: &[Vec<usize>],
    ) -> Result<Vec<Buffer<I>>> {
        let start = |(seeds, &count): (Buffer<I>, &usize)| {
            Ok(Budgets {
                budgets: memory::filled(seeds.len(), CHOSEN)?,
                chosen: memory::collect(seeds.iter().copied())?,
                spent: 0,
                met: Relabeler::new(seeds, (0, (count as i64 - 1).max(0))),
            })
        };
        let mut types: Vec<_> =
            seeds.into_iter().zip(&self.num_nodes).map(start).collect::<Result<_>>()?;
        let mut pace = Pace::default();
        for (hop, counts) in counts.iter().enumerate() {
            for (at, edges) in self.relations.iter().enumerate() {
                let Budgets { chosen, spent, .. } = &types[edges.destination];
                let nodes = I::ids(&chosen[*spent..]);
                let rows = HopNodes::new(nodes, Ids::I64(&[]));
                let mut taken = self.sample(self.key, (hop, at), rows, MOST_EDGES, None)?;
                let Budgets { met, budgets, .. } = &mut types[edges.source];
                met.relabel_quickly(&mut taken.indices)?;
                memory::resize(budgets, met.unique().len(), 0.0)?;
                for ends in taken.indptr.windows(2) {
                    let sources = &taken.indices[ends[0].index()..ends[1].index()];
                    pace.advance(sources.len() + 1)?;
                    let share = 1.0 / sources.len() as f64;
                    sources.iter().for_each(|source| budgets[source.index()] += share);
                }
            }
            let key = self.key.child(CHOICES).child(hop as u64);
            for (at, (budgets, &count)) in types.iter_mut().zip(counts).enumerate() {
                budgets.choose(count, key.child(at as u64))?;
            }
        }
        types.iter().map(|it| Buffer::copy_of(&it.chosen)).collect()
    }
}
