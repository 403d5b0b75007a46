//! A step of node2vec's walks across the parts.
//!
//! It depends on the out-edges of a walk's node and on the in-edges of the one before, which two
//! parts may own. So the walk's own part fetches both rows, and takes the step on a small graph of
//! them. That graph keeps the order of the nodes and of the edges, so the draws are the same.

use super::edges::{RowRequest, names_in};
use super::exchange::Link;
use super::message::Words;
use super::walk::Step;
use crate::cpu::order::sort;
use crate::cpu::pairs::Pairs;
use crate::cpu::walk::node2vec::{Node2Vec, Paused};
use crate::cpu::walk::{Edges, Termination};
use crate::graph::Graph;
use crate::graph::build::GraphOptions;
use crate::graph::direction::Direction;
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id};
use crate::runtime::memory;
use crate::walk::options::WalkOptions;

fn distinct<T: Copy + Ord + Send + Sync>(mut values: Vec<T>) -> Result<Vec<T>> {
    sort(&mut values)?;
    values.dedup();
    Ok(values)
}

impl Link<'_> {
    pub(super) fn node2vec_step(
        &self,
        options: &WalkOptions,
        walks: &[Paused],
    ) -> Result<Vec<Step>> {
        let (whole, weight) = (self.graph(None)?, options.weight.as_deref());
        let most_parallel = *self.once(("most parallel", weight), || {
            let own = Pairs::new(self.out_rows(0, weight)?.view())?.census.most_parallel;
            Ok(self.reduce(&[own as i64], i64::max)?[0].index())
        })?;
        let incoming = &whole.relations[0];
        let (outgoing, names) =
            (self.turned((0, incoming), Direction::Out, &[weight])?, names_in(incoming, &[weight]));
        let current = distinct(memory::collect(walks.iter().map(|it| it.node as i64))?)?;
        let mut previous = distinct(memory::collect(walks.iter().map(|it| it.previous as i64))?)?;
        previous.retain(|&node| node >= 0);
        let requests = [(&*outgoing, &current), (incoming, &previous)]
            .map(|(edges, nodes)| RowRequest { edges, names: names.clone(), nodes });

        // Each edge as its id, its source, its destination and its weight.
        let mut edges = Vec::new();
        for (side, list) in self.fetch_rows(&requests)?.iter().enumerate() {
            memory::extend(&mut edges, 0..list.ids.len(), |at| {
                let ends = [requests[side].nodes[list.rows[at].index()], list.far_ends[at]];
                [
                    list.ids[at],
                    ends[side],
                    ends[1 - side],
                    list.columns.first().map_or(0, |it| it[at]),
                ]
            })?;
        }
        let (edges, mut nodes) = (distinct(edges)?, [current, previous].concat());
        memory::extend(&mut nodes, 0..2 * edges.len(), |at| edges[at / 2][1 + at % 2])?;
        let nodes = distinct(nodes)?;
        let label = |node: usize| nodes.binary_search(&(node as i64)).unwrap_or(usize::MAX);
        let [src, dst] = [1, 2].map(|end| {
            id::tabulate(edges.len(), |at| label(edges[at][end].index()) as i64)?.into_tensor()
        });
        let weights = names.iter().map(|&name| {
            let kind = incoming.attributes[name].values.f_kind()?;
            Ok((
                name.to_owned(),
                Words::restore(id::tabulate(edges.len(), |at| edges[at][3])?, kind)?,
            ))
        });
        let about = GraphOptions::new()
            .num_nodes(nodes.len() as i64)
            .edge_attributes(weights.collect::<Result<_>>()?);
        let small = Graph::from_edges(&src?, &dst?, about)?;

        let relation = &small.relations[0];
        let (index, view) = (relation.out_edges::<i64>()?, relation.view(None)?);
        let rows = index.rows();
        let (slots, weights, mut pairs) =
            (relation.slots(rows, weight)?, relation.out_weights(rows, weight)?, Pairs::new(rows)?);
        pairs.census.most_parallel = most_parallel;
        let walker = Node2Vec {
            edges: Edges { rows, slots: slots.as_ref().map(|slots| &slots[..]) },
            in_edges: (view.indptr.ids()?, view.indices.ids()?),
            weights: weights.as_deref(),
            pairs: &pairs,
            length: 1,
            termination: Termination::Constant(0.0),
            restart_prob: 0.0,
            p: options.p,
            q: options.q,
        };
        let labelled = walks.iter().map(|it| Paused {
            node: label(it.node),
            previous: label(it.previous),
            ..*it
        });
        let mut steps = memory::filled(walks.len(), None)?;
        walker.resume(&memory::collect(labelled)?, |at, moved, edge| {
            let paused =
                Paused { node: nodes[moved.node].index(), previous: walks[at].node, ..moved };
            steps[at] = Some((paused, edges[edge][0].index()));
        })?;
        Ok(steps)
    }
}
