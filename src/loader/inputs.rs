//! All the seeds or targets of a loader, and the step from some of them to what a batch samples
//! for.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::batch::Recipe;
use crate::graph::Graph;
use crate::link::negatives::options::Negatives;
use crate::link::relations::Relations;
use crate::link::{Links, Targets};
use crate::neighbor::options::{SampleOptions, is_scalar};
use crate::primitives::ids;
use crate::primitives::select::{index_select, take_rows};
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::tensor::{self, Shared};
use crate::runtime::torch;

#[derive(Debug)]
pub(crate) enum Inputs {
    /// For each node type that has seeds: its position, and the seeds. Their times, if they have
    /// any, are in the sampling options.
    Nodes(Vec<(usize, Shared)>),
    /// The targets, each with its [`Targets::known`] pairs; and how their negatives are drawn.
    Links(Vec<(Targets<'static>, Option<Arc<Graph>>)>, Negatives),
}

/// What one batch samples for.
#[derive(Default)]
pub(crate) struct Seeds {
    /// For each node type.
    pub(crate) nodes: Vec<Option<Tensor>>,
    pub(crate) options: SampleOptions,
    pub(crate) input_ids: Vec<Tensor>,
    /// How a batch of targets is scored. Its seeds and options have been moved to the fields above.
    pub(crate) links: Links,
}

/// A copy, so that a later write to the caller's tensor changes no batch.
fn copied(values: &Tensor) -> Result<Shared> {
    Ok(ids::joined(&[values])?.into())
}

impl Inputs {
    /// Checks and copies the seeds.
    pub(crate) fn nodes(
        graph: &Graph,
        seeds: &[Option<&Tensor>],
        options: &SampleOptions,
    ) -> Result<Self> {
        graph.ensure_entry_per_node_type(seeds.len())?;
        let mut listed = Vec::new();
        for (at, seeds) in seeds.iter().enumerate() {
            let Some(seeds) = seeds else { continue };
            let count = tensor::vector_len("seeds", seeds)?;
            ids::ensure_below("seeds", seeds, graph.nodes[at].count, "nodes")
                .map_err(Error::index_as_invalid)?;
            let times = options.time.as_ref().and_then(|it| it.seed_times.get(at)?.as_ref());
            if let Some(times) = times.filter(|times| !is_scalar(times)) {
                let len = tensor::vector_len("times", times)?;
                ensure!(len == count, "times has {len} elements, but there are {count} seeds");
            }
            listed.push((at, copied(seeds)?));
        }
        Ok(Self::Nodes(listed))
    }

    /// Checks and copies the targets, and prepares the weights of the negatives.
    pub(crate) fn links(
        graph: &Graph,
        targets: &[Targets<'_>],
        negatives: Negatives,
        options: &SampleOptions,
    ) -> Result<Self> {
        let own = |it: &Targets<'_>| {
            graph.ensure_pairs("the target edges", it.edge_type, &it.src, &it.dst)?;
            if let Some(times) = it.times.as_ref().filter(|times| !is_scalar(times)) {
                let (len, count) = (tensor::vector_len("times", times)?, it.src.numel());
                ensure!(len == count, "times has {len} elements, but there are {count} targets");
            }
            let candidates = it.candidates.as_ref().map(|given| {
                let (nodes, _) = graph.checked_candidates(it, given)?;
                nodes.into_shaped(Kind::Int64, &given.size()).map(Shared::from)
            });
            let relations = it.relations.as_ref().map(|given| {
                let ids = given.checked(graph, it.src.numel())?.into_tensor()?;
                Ok::<_, Error>(Relations::new(given.attribute.clone(), &ids))
            });
            let targets = Targets {
                edge_type: it.edge_type,
                src: copied(&it.src)?,
                dst: copied(&it.dst)?,
                times: it.times.clone(),
                reverse_types: it.reverse_types.clone(),
                known: None,
                fetched: None,
                candidates: candidates.transpose()?,
                relations: relations.transpose()?,
                inverses: it.inverses.as_deref().map(copied).transpose()?,
            };
            Ok((targets, it.known.cloned().map(Arc::new)))
        };
        let lists = targets.iter().map(own).collect::<Result<_>>()?;
        let time = options.time.as_ref().map(|time| time.attribute.as_str());
        Ok(Self::Links(lists, negatives.prepared(graph, targets, time)?))
    }

    /// How many inputs each list has.
    pub(crate) fn counts(&self) -> Vec<usize> {
        match self {
            Self::Nodes(lists) => lists.iter().map(|(_, seeds)| seeds.numel()).collect(),
            Self::Links(lists, _) => lists.iter().map(|(targets, _)| targets.src.numel()).collect(),
        }
    }

    /// What to sample for the inputs at `positions` of each list. `links` draws the negatives.
    pub(crate) fn seeds(
        &self,
        recipe: &Recipe,
        positions: Vec<Tensor>,
        seed: u64,
        links: impl FnOnce(&[Targets<'_>], Negatives, &SampleOptions) -> Result<Links>,
    ) -> Result<Seeds> {
        // A 0-D time stands for all the inputs.
        let take = |values: &Shared, positions: &Tensor| -> Result<Shared> {
            if is_scalar(values) {
                return Ok(values.clone());
            }
            let taken = index_select(values, &torch::moved_beside(positions, values, false)?)?;
            Ok(torch::moved_beside(&taken, recipe.sampled_on.as_ref().unwrap_or(values), true)?
                .into())
        };
        let mut seeds = Seeds { options: recipe.sampling.clone().seed(seed), ..Seeds::default() };
        match self {
            Self::Nodes(lists) => {
                seeds.nodes.resize_with(recipe.graph.nodes.len(), || None);
                for ((at, nodes), positions) in lists.iter().zip(&positions) {
                    seeds.nodes[*at] = Some(take(nodes, positions)?.shallow_clone());
                    let time = seeds.options.time.as_mut();
                    if let Some(times) = time.and_then(|it| it.seed_times.get_mut(*at)?.as_mut()) {
                        *times = take(times, positions)?;
                    }
                }
            }
            Self::Links(lists, negatives) => {
                let mut targets = Vec::new();
                for ((all, known), positions) in lists.iter().zip(&positions) {
                    // Candidates and relations are read on the host, so they are not moved.
                    let candidates = all.candidates.as_ref().map(|it| take_rows(it, positions));
                    let relations = all.relations.as_ref().map(|it| {
                        take_rows(&it.ids, positions)
                            .map(|ids| Relations::new(it.attribute.clone(), &ids))
                    });
                    targets.push(Targets {
                        relations: relations.transpose()?,
                        candidates: candidates.transpose()?.map(Shared::from),
                        src: take(&all.src, positions)?,
                        dst: take(&all.dst, positions)?,
                        times: all.times.as_ref().map(|it| take(it, positions)).transpose()?,
                        known: known.as_deref(),
                        ..all.clone()
                    });
                }
                seeds.links = links(&targets, negatives.clone(), &seeds.options)?;
                seeds.nodes = seeds.links.seeds.drain(..).map(Some).collect();
                seeds.options = std::mem::take(&mut seeds.links.options);
            }
        }
        Ok(Seeds { input_ids: positions, ..seeds })
    }
}
