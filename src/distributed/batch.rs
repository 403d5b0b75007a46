//! One batch of a loader, made across the parts. Its nodes' features are fetched by another call.

use std::sync::Arc;

use tch::Tensor;

use super::Part;
use super::exchange::Exchange;
use super::links::{agreed_negatives, agreed_targets, hidden_relation};
use super::sample::{Call, agreed};
use crate::loader::batch::{Batch, Hops, Recipe};
use crate::loader::inputs::Inputs;
use crate::loader::options::BatchOptions;
use crate::runtime::error::{Result, ensure};

impl Part {
    /// What a [`Loader`](crate::Loader) on the whole graph makes of the `inputs` at `positions`.
    /// Each of `edge_features` is an edge type of the batch and an attribute.
    pub(crate) fn batch(
        &self,
        exchange: &dyn Exchange,
        (inputs, positions, seed): (&Inputs, Vec<Tensor>, u64),
        fanouts: &[Vec<i64>],
        (options, edge_features): (&BatchOptions, &[(usize, String)]),
    ) -> Result<Batch> {
        let (mut links, mut relation) = (None, None);
        if let Inputs::Links(lists, negatives) = inputs {
            let targets = || lists.iter().map(|list| &list.0);
            (links, relation) = (
                Some((agreed_targets(targets()), agreed_negatives(negatives))),
                hidden_relation(targets()),
            );
        }
        self.collectively(
            exchange,
            ("batch", fanouts, agreed(&options.sampling), links, edge_features),
            |link| {
                ensure!(
                    positions.len() == inputs.counts().len(),
                    "each list of inputs needs positions"
                );
                let recipe = Recipe::new(Arc::clone(&self.graph), fanouts.to_vec(), options)?;
                let made =
                    inputs.seeds(&recipe, positions, seed, |targets, negatives, options| {
                        link.links(targets, negatives, options)
                    })?;
                let seeds = &Vec::from_iter(made.nodes.iter().map(Option::as_ref));
                let call = Call { link, seeds, fanouts, options: &made.options, relation };
                let hops = match options.blocks {
                    true => Hops::Blocks(call.blocks()?),
                    false => Hops::Subgraph(call.subgraph()?),
                };
                let features =
                    link.edge_rows((&hops, options.sampling.direction), edge_features)?;
                Ok(Batch { features, ..recipe.finish(made, hops, |_| true)?.batch })
            },
        )
    }
}
