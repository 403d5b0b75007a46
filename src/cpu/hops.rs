//! Several hops of sampling and relabelling, over one relation or many.
//!
//! Node ids count within their type, and each type has its own list of the nodes met so far.

use super::column::Column;
use super::csr;
use super::id::{Id, Ids};
use super::relabel::Relabeler;
use super::rng::Key;
use super::rows::{Plan, Taken};
use super::sample::{HubWeights, Sampler};
use crate::memory::Buffer;
use crate::parallel::{self, carve};
use crate::{Error, Result};

/// The in-edges of one edge type.
pub(crate) struct InEdges<'a, O, I> {
    /// The node types of the two ends.
    pub(crate) source: usize,
    pub(crate) destination: usize,
    pub(crate) indptr: &'a [O],
    pub(crate) indices: &'a [I],
    /// Absent where an edge's id is its position.
    pub(crate) edge_ids: Option<&'a [O]>,
    pub(crate) weights: Option<(Column<'a>, Option<&'a HubWeights>)>,
}

/// What all the hops of one call share.
pub(crate) struct Sampling<'a, O, I> {
    pub(crate) relations: Vec<InEdges<'a, O, I>>,
    /// For each node type.
    pub(crate) num_nodes: Vec<usize>,
    pub(crate) replace: bool,
    pub(crate) labor: bool,
    pub(crate) key: Key,
}

/// Which nodes a hop samples for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Frontier {
    /// All that were met so far, as DGL's blocks have it.
    All,
    /// Those that the last hop added, as PyG's subgraphs have it.
    New,
}

pub(crate) struct Hops<O, I> {
    /// For each node type: the seeds, then the other nodes in the order they were met.
    pub(crate) nodes: Vec<Buffer<I>>,
    /// For the start and then for each hop: how many nodes of each type had been met.
    pub(crate) met: Vec<Vec<usize>>,
    /// For each hop and relation. Its `indices` are positions in `nodes`.
    pub(crate) edges: Vec<Vec<Taken<O, I>>>,
}

impl<O: Id, I: Id> Sampling<'_, O, I> {
    /// One relation's part of a hop.
    pub(crate) fn sample(
        &self,
        hop: usize,
        relation: usize,
        seeds: Ids<'_>,
        fanout: usize,
    ) -> Result<Taken<O, I>> {
        let edges = &self.relations[relation];
        let part = match self.labor {
            // Relations from one node type share their numbers.
            true => hop * self.num_nodes.len() + edges.source,
            false => hop * self.relations.len() + relation,
        };
        let sampler = Sampler {
            fanouts: &[fanout],
            replace: self.replace,
            labor: self.labor,
            key: self.key.child(part as u64),
            sources: I::ids(edges.indices),
            types: None,
            weights: edges.weights.map(|(weights, _)| weights),
            hubs: edges.weights.and_then(|(_, hubs)| hubs),
            time: None,
        };
        Plan::new((O::ids(edges.indptr), edges.indices.len()), ("seeds", seeds), &sampler)?
            .fill(Some(edges.indices), edges.edge_ids)
    }

    /// `seeds` has valid ids of each node type, and `fanouts` one for each hop and relation.
    pub(crate) fn hops(
        &self,
        seeds: Vec<Buffer<I>>,
        fanouts: &[Vec<usize>],
        frontier: Frontier,
    ) -> Result<Hops<O, I>> {
        let start = |(seeds, &count)| Relabeler::new(seeds, (0, (count as i64 - 1).max(0)));
        let mut nodes: Vec<_> = seeds.into_iter().zip(&self.num_nodes).map(start).collect();
        let counts = |nodes: &[Relabeler<I>]| -> Vec<usize> {
            nodes.iter().map(|nodes| nodes.unique().len()).collect()
        };
        let (mut met, mut edges) = (vec![counts(&nodes)], Vec::new());
        for (hop, fanouts) in fanouts.iter().enumerate() {
            let mut sampled = Vec::new();
            for (relation, (ends, &fanout)) in self.relations.iter().zip(fanouts).enumerate() {
                let done = match (frontier, hop) {
                    (Frontier::New, 1..) => met[hop - 1][ends.destination],
                    _ => 0,
                };
                let seeds = &nodes[ends.destination].unique()[done..met[hop][ends.destination]];
                let mut taken = self
                    .sample(hop, relation, I::ids(seeds), fanout)
                    .map_err(Error::index_as_invalid)?;
                nodes[ends.source].relabel(&mut taken.indices)?;
                sampled.push(taken);
            }
            met.push(counts(&nodes));
            edges.push(sampled);
        }
        Ok(Hops { nodes: nodes.into_iter().map(Relabeler::into_unique).collect(), met, edges })
    }
}

impl<O: Id, I: Id> Hops<O, I> {
    /// One relation's edges from all hops of a [`Frontier::New`] sample: the sources followed by
    /// the destinations, and the edge ids.
    pub(crate) fn edge_list(&self, relation: usize) -> Result<(Buffer<I>, Buffer<O>)> {
        let hops = self.edges.iter().map(|hop| &hop[relation]);
        let total: usize = hops.clone().map(|hop| hop.ids.len()).sum();
        let (mut ends, mut ids) = (Buffer::new(2 * total)?, Buffer::new(total)?);
        let (mut sources, mut destinations) = ends.split_at_mut(total);
        let (mut ids_left, mut first) = (&mut ids[..], 0);
        for hop in hops {
            let len = hop.ids.len();
            parallel::copy(&hop.indices, carve(&mut sources, len))?;
            parallel::copy(&hop.ids, carve(&mut ids_left, len))?;
            csr::expand_into(&hop.indptr, carve(&mut destinations, len), |row| I::of(first + row))?;
            first += hop.indptr.len() - 1;
        }
        Ok((ends, ids))
    }
}
