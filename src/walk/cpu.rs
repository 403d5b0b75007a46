//! Walks on the CPU, through `cpu/walk/`.

use super::Route;
use crate::cpu::walk::node2vec::Node2Vec;
use crate::cpu::walk::restart::Restarting;
use crate::cpu::walk::{Edges, Metapath, Termination, Walker};
use crate::graph::Graph;
use crate::graph::relation::Relation;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self};
use bytemuck::Pod;

impl Graph {
    /// Builds the indexes that `route` needs, and lends a walker on them.
    pub(super) fn with_walker<T>(
        &self,
        route: &Route<'_>,
        run: impl FnOnce(&dyn Walker) -> Result<T>,
    ) -> Result<T> {
        // An index may lie in the graph's file, which this checks for writes after the walks too.
        let _reading = self.relations[0].view(None)?;
        if self.is_huge() {
            self.with_walker_of::<i64, T>(route, run)
        } else {
            self.with_walker_of::<i32, T>(route, run)
        }
    }

    fn with_walker_of<W: Id, T>(
        &self,
        route: &Route<'_>,
        run: impl FnOnce(&dyn Walker) -> Result<T>,
    ) -> Result<T>
    where
        [W; 2]: Pod,
    {
        let Route { cycle, length, termination, options } = *route;
        let (weight, p, q) = (options.weight.as_deref(), options.p, options.q);
        let first = &self.relations[cycle[0]];
        let is_uniform =
            (p, q) == (1.0, 1.0) && weight.is_none_or(|name| !first.attributes.contains_key(name));
        // PinSAGE's walks are so short that looking up the last node's id would cost more than the
        // order by degree saves.
        if is_uniform
            && options.restart_prob == 0.0
            && !matches!(termination, Termination::Every(..))
            && cycle.iter().all(|&edge_type| edge_type == cycle[0])
            && let Some(edges) = first.edges_by_degree::<W>()?
        {
            return run(&edges.walker(length, termination));
        }

        let index = |(edge_type, relation): (usize, &Relation)| {
            if !cycle.contains(&edge_type) {
                return Ok(None);
            }
            let edges = relation.out_edges::<W>()?;
            relation.slots(edges.rows(), weight).map(|slots| Some((edges, slots)))
        };
        let indexes: Vec<_> =
            self.relations.iter().enumerate().map(index).collect::<Result<_>>()?;
        let step = |&edge_type: &usize| {
            let (edges, slots) = indexes[edge_type].as_ref().expect("the cycle has this type");
            Edges { rows: edges.rows(), slots: slots.as_ref().map(|slots| &slots[..]) }
        };
        if (p, q) == (1.0, 1.0) {
            let walks =
                Metapath { cycle: memory::collect(cycle.iter().map(step))?, length, termination };
            if options.restart_prob == 0.0 {
                return run(&walks);
            }
            let chance = |&edge_type: &usize| match self.relations[edge_type].destination {
                end if end == first.source => options.restart_prob,
                _ => 0.0,
            };
            return run(&Restarting { walks, chances: memory::collect(cycle.iter().map(chance))? });
        }
        let (relation, edges) = (&self.relations[0], step(&0));
        let (weights, view) = (relation.out_weights(edges.rows, weight)?, relation.view(None)?);
        let (weights, in_edges) = (weights.as_deref(), (view.indptr.ids()?, view.indices.ids()?));
        let pairs = &*relation.pairs(edges.rows)?;
        let restart_prob = options.restart_prob;
        run(&Node2Vec { edges, in_edges, weights, pairs, length, termination, restart_prob, p, q })
    }
}
