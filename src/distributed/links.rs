//! Link prediction across the parts. A part fetches the edges at its targets' ends, and draws their
//! negatives itself.

use std::sync::Arc;

use tch::Tensor;

use super::Part;
use super::edges::{RowRequest, names_in};
use super::exchange::{Exchange, Link};
use super::message::Words;
use super::sample::{Call, agreed};
use crate::cpu::partners::{End, Partners};
use crate::graph::Graph;
use crate::graph::direction::Direction;
use crate::graph::indexes::partners::relation_ids;
use crate::graph::indexes::time_keys::checked_keys;
use crate::link::fetched::{Detail, Fetched};
use crate::link::negatives::options::Negatives;
use crate::link::{Links, Targets};
use crate::loader::options::BatchOptions;
use crate::neighbor::options::SampleOptions;
use crate::primitives::ids::host_copy;
use crate::runtime::error::Result;
use crate::runtime::memory::Buffer;

fn time_of(options: &SampleOptions) -> Option<&str> {
    options.time.as_ref().map(|time| time.attribute.as_str())
}

/// What the ranks must agree on about some lists of targets.
pub(super) fn agreed_targets<'a>(targets: impl Iterator<Item = &'a Targets<'a>>) -> Vec<String> {
    let describe = |it: &Targets<'_>| {
        let relation = it.relations.as_ref().map(|it| &it.attribute);
        let given = (it.candidates.is_some(), it.inverses.is_some());
        format!("{:?}", (it.edge_type, &it.reverse_types, relation, given))
    };
    targets.map(describe).collect()
}

pub(super) fn agreed_negatives(it: &Negatives) -> impl std::fmt::Debug {
    (it.count, it.historical, it.shared, it.corrupt)
}

/// The attribute of relations, if only some of those are hidden.
pub(super) fn hidden_relation<'a>(
    mut targets: impl Iterator<Item = &'a Targets<'a>>,
) -> Option<&'a str> {
    targets
        .find_map(|it| Some(&*it.relations.as_ref().filter(|_| it.inverses.is_some())?.attribute))
}

impl Part {
    /// The whole graph's [`links`](Graph::links).
    pub fn links(
        &self,
        exchange: &dyn Exchange,
        targets: &[Targets<'_>],
        negatives: impl Into<Negatives>,
        options: &SampleOptions,
    ) -> Result<Links> {
        let negatives = negatives.into();
        let call = format!(
            "{:?}",
            (agreed_targets(targets.iter()), agreed_negatives(&negatives), agreed(options))
        );
        self.collectively(exchange, ("links", call), |link| link.links(targets, negatives, options))
    }

    /// The whole graph's [`negative_weights`](Graph::negative_weights).
    pub fn negative_weights(
        &self,
        exchange: &dyn Exchange,
        node_type: usize,
        weights: &Tensor,
        time: Option<&str>,
    ) -> Result<Tensor> {
        self.collectively(exchange, ("weights", node_type, time), |link| {
            link.graph(time)?.negative_weights(node_type, weights, time)
        })
    }

    /// The whole graph's [`check_link_batches`](Graph::check_link_batches).
    pub fn check_link_batches(
        &self,
        exchange: &dyn Exchange,
        targets: &[Targets<'_>],
        fanouts: &[i64],
        options: &BatchOptions,
    ) -> Result<()> {
        let call = ("check", agreed_targets(targets.iter()), fanouts, agreed(&options.sampling));
        self.collectively(exchange, call, |link| {
            let (graph, relation) =
                (link.graph(time_of(&options.sampling))?, hidden_relation(targets.iter()));
            let (fanouts, sampling) = graph.trial_settings(targets, fanouts, &options.sampling)?;
            let hop = std::slice::from_ref(&fanouts);
            let sample = |seeds: &[Option<&Tensor>], options: &SampleOptions| {
                let mut batch = Call { link, seeds, fanouts: hop, options, relation }.blocks()?;
                Ok(batch.blocks.swap_remove(0).into_iter().map(|block| block.indptr).collect())
            };
            // How often a part samples depends on its targets. One that is done serves the others.
            graph.try_link_batches(
                targets,
                (&fanouts, sampling.clone()),
                options,
                &|seeds, options| link.any(true).and_then(|_| sample(seeds, options)),
            )?;
            while link.any(false)? {
                sample(&vec![None; graph.nodes.len()], &sampling)?;
            }
            Ok(())
        })
    }
}

impl Link<'_> {
    pub(super) fn links(
        &self,
        targets: &[Targets<'_>],
        negatives: Negatives,
        options: &SampleOptions,
    ) -> Result<Links> {
        let graph = self.graph(time_of(options))?;
        graph.ensure_on_cpu("a partitioned graph", targets.iter().map(|it| &*it.src))?;
        let fetched = self.partners(&graph, targets, &negatives, options)?;
        let targets = targets.iter().map(|it| Targets { fetched: Some(&fetched), ..it.clone() });
        graph.links(&Vec::from_iter(targets), negatives, options)
    }

    fn partners(
        &self,
        graph: &Graph,
        targets: &[Targets<'_>],
        negatives: &Negatives,
        options: &SampleOptions,
    ) -> Result<Fetched> {
        let lookups = graph.lookups(targets, negatives, options)?;
        if lookups.is_empty() {
            return Ok(Fetched::default());
        }
        let relation = targets.iter().find_map(|it| Some(&*it.relations.as_ref()?.attribute));
        relation.map_or(Ok(()), |name| graph.ensure_relation_attribute(name))?;
        // The attributes of times and of relations, as far as a lookup has them.
        let names = |edge_type: usize, detail| {
            let names = [
                time_of(options).filter(|_| detail != Detail::Pairs),
                relation.filter(|_| detail == Detail::Relations),
            ];
            names.map(|it| {
                it.filter(|&name| graph.relations[edge_type].attributes.contains_key(name))
            })
        };
        let rows = lookups.keys().map(|&(edge_type, end, _)| {
            let edges = &graph.relations[edge_type];
            Partners::ensure_fits(
                graph.nodes[edges.source].count.max(graph.nodes[edges.destination].count),
            )?;
            match end {
                End::Source => {
                    self.turned((edge_type, edges), Direction::Out, &[time_of(options), relation])
                }
                End::Destination => Ok(Arc::new(edges.clone())),
            }
        });
        let rows = rows.collect::<Result<Vec<_>>>()?;
        let requests =
            lookups.iter().zip(&rows).map(|((&(edge_type, _, detail), nodes), edges)| RowRequest {
                edges,
                names: names_in(edges, &names(edge_type, detail)),
                nodes,
            });
        let (requests, mut fetched) = (Vec::from_iter(requests), Fetched::default());
        for ((&lookup, request), list) in
            lookups.keys().zip(&requests).zip(self.fetch_rows(&requests)?)
        {
            let column = |name: &str| {
                let at = request.names.iter().position(|&it| it == name).expect("it was asked for");
                let kind = request.edges.attributes[name].values.f_kind()?;
                let values = Words::restore(Buffer::copy_of(&list.columns[at])?, kind)?;
                Result::<_>::Ok((format!("edge attribute '{name}'"), values))
            };
            let [times, relations] =
                names(lookup.0, lookup.2).map(|name| name.map(column).transpose());
            let keys =
                times?.map(|(name, it)| host_copy(&checked_keys(&name, &it)?.1)).transpose()?;
            let relations = relations?.map(|(name, it)| relation_ids(&name, &it, 0)).transpose()?;
            let (keys, relations, far_ends) =
                (keys.as_deref(), relations.as_deref(), &list.far_ends[..]);
            let entry = |at: usize| {
                ([relations.map_or(0, |it| it[at]), far_ends[at]], keys.map_or(0, |it| it[at]))
            };
            let partners = Partners::sorted(
                (&list.rows, request.nodes.len()),
                entry,
                (relations.is_some(), keys.is_some()),
            )?;
            fetched.0.insert(lookup, Arc::new(partners.of_nodes(request.nodes)));
        }
        Ok(fetched)
    }
}
