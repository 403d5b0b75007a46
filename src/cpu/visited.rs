//! The nodes of one type that a batch has visited, numbered in the order of their first visits.

use super::csr;
use super::relabel::Relabeler;
use super::rows::{Plan, Taken};
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{self, Id, Ids};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::zip_chunks;

pub(crate) enum Visited<I> {
    /// The seeds share their neighbours.
    Shared(Relabeler<I>),
    /// Each seed has copies of its own. A copy's key has the node's id in its low `bits`, and the
    /// seed's position above them.
    Disjoint { keys: Relabeler<i64>, bits: u32, nodes: Buffer<I>, seeds: Buffer<I> },
}

/// How many bits of a disjoint batch's keys are for the node.
pub(crate) fn node_bits(num_nodes: usize, num_seeds: usize) -> Result<u32> {
    let bits = num_nodes.next_power_of_two().ilog2();
    ensure!(
        num_seeds <= (i64::MAX >> bits) as usize,
        "{num_seeds} seeds are too many for disjoint sampling among {num_nodes} nodes"
    );
    Ok(bits)
}

impl<I: Id> Visited<I> {
    pub(crate) fn shared(seeds: Buffer<I>, num_nodes: usize) -> Self {
        Self::Shared(Relabeler::new(seeds, (0, (num_nodes as i64 - 1).max(0))))
    }

    /// The batch has `total` seeds, of which `nodes` are those from `first` on.
    pub(crate) fn disjoint(
        nodes: Buffer<I>,
        num_nodes: usize,
        (first, total): (usize, usize),
    ) -> Result<Self> {
        I::ensure_holds(total, "seeds")?;
        let (bits, ids) = (node_bits(num_nodes, total)?, &nodes[..]);
        let keys = id::tabulate(ids.len(), |at| ((first + at) << bits) as i64 | ids[at].wide())?;
        let keys = Relabeler::new(keys, (0, (((total << bits) as i64) - 1).max(0)));
        let seeds = id::tabulate(ids.len(), |at| I::of(first + at))?;
        Ok(Self::Disjoint { keys, bits, nodes, seeds })
    }

    pub(crate) fn nodes(&self) -> &[I] {
        match self {
            Self::Shared(nodes) => nodes.unique(),
            Self::Disjoint { nodes, .. } => nodes,
        }
    }

    /// Copies of some nodes and, if they are disjoint, of their seeds.
    pub(crate) fn copy(&self, nodes: std::ops::Range<usize>) -> Result<(Buffer<I>, Buffer<I>)> {
        let seeds = match self {
            Self::Shared(_) => Buffer::default(),
            Self::Disjoint { seeds, .. } => Buffer::copy_of(&seeds[nodes.clone()])?,
        };
        Ok((Buffer::copy_of(&self.nodes()[nodes])?, seeds))
    }

    /// Fills `plan` from `indices` and `ids`, and relabels the result.
    pub(crate) fn fill<O: Id>(
        &mut self,
        plan: &Plan<'_>,
        (indices, ids): (&[I], Option<&[O]>),
        seed_index: Ids<'_>,
    ) -> Result<Taken<O, I>> {
        if let Self::Shared(nodes) = self {
            plan.ensure_room::<O, I>()?;
            if nodes.is_parallel_for(plan.total()) {
                let mut taken = plan.fill(Some(indices), ids)?;
                return nodes.relabel_quickly(&mut taken.indices[plan.margin..]).map(|()| taken);
            }
            return nodes.relabel_pieces(plan.total(), |relabel| {
                plan.fill_then(Some(indices), ids, Some(relabel))
            });
        }
        let mut taken = plan.fill(Some(indices), ids)?;
        self.relabel(&mut taken, seed_index).map(|()| taken)
    }

    /// Replaces the sources of `taken` with their numbers. `seed_index` has the seed of each row.
    pub(crate) fn relabel<O: Id>(
        &mut self,
        taken: &mut Taken<O, I>,
        seed_index: Ids<'_>,
    ) -> Result<()> {
        let (keys, bits, nodes, seeds) = match self {
            Self::Shared(nodes) => return nodes.relabel_quickly(&mut taken.indices),
            Self::Disjoint { keys, bits, nodes, seeds } => (keys, *bits, nodes, seeds),
        };
        let mut labels = Buffer::<i64>::new(taken.indices.len())?;
        csr::expand_into(&taken.indptr, &mut labels, |row| seed_index.get(row) << bits)?;
        zip_chunks(&taken.indices, &mut labels, |_, nodes, keys| {
            keys.iter_mut().zip(nodes).for_each(|(key, node)| *key |= node.wide());
            Ok(())
        })?;
        keys.relabel_quickly(&mut labels)?;
        let (known, keys) = (nodes.len(), keys.unique());
        I::ensure_holds(keys.len(), "sampled nodes")?;
        zip_chunks(&labels, &mut taken.indices, |_, labels, out| {
            out.iter_mut().zip(labels).for_each(|(out, at)| *out = I::of(at.index()));
            Ok(())
        })?;

        nodes.resize(keys.len())?;
        seeds.resize(keys.len())?;
        let new = &keys[known..];
        zip_chunks(new, &mut nodes[known..], |_, keys, out| {
            out.iter_mut()
                .zip(keys)
                .for_each(|(out, key)| *out = I::of(key.index() & ((1 << bits) - 1)));
            Ok(())
        })?;
        zip_chunks(new, &mut seeds[known..], |_, keys, out| {
            out.iter_mut().zip(keys).for_each(|(out, key)| *out = I::of(key.index() >> bits));
            Ok(())
        })
    }

    /// The nodes and, if they are disjoint, their seeds.
    pub(crate) fn finish(self) -> (Buffer<I>, Option<Buffer<I>>) {
        match self {
            Self::Shared(nodes) => (nodes.into_unique(), None),
            Self::Disjoint { nodes, seeds, .. } => (nodes, Some(seeds)),
        }
    }
}
