//! Neighbour sampling across the parts. Each part numbers its own batch, and asks the owners of the
//! nodes for each hop's edges.

use tch::Tensor;

use super::Part;
use super::exchange::{Exchange, Link};
use super::hidden::Hidden;
use super::hop::Hop;
use crate::cpu::events::ALWAYS;
use crate::cpu::hops::{Frontier, HopOptions, Hops, Sampling};
use crate::cpu::runs::Bounds;
use crate::cpu::time::Lookback;
use crate::graph::with_widths;
use crate::neighbor::options::SampleOptions;
use crate::neighbor::request::Request;
use crate::neighbor::results::{TypedBlocks, TypedSubgraph};
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::Ids;
use crate::runtime::tensor::TensorId;

pub(super) type Seeds<'a> = &'a [Option<&'a Tensor>];

/// The options that the ranks must agree on. The others belong to a rank's own seeds, or change
/// only how it numbers its batch.
pub(super) fn agreed(options: &SampleOptions) -> impl std::fmt::Debug {
    let time = options.time.as_ref().map(|it| (&it.attribute, it.window, it.hop_time));
    let kernels = HopOptions { disjoint: false, ..options.for_kernels() };
    (kernels, &options.weight, options.direction, time, relation_in(options))
}

/// The attribute of relations, if the options exclude only some of those.
fn relation_in(options: &SampleOptions) -> Option<&str> {
    options.excluded.iter().find_map(|pairs| Some(&*pairs.relations.as_ref()?.0))
}

impl Part {
    /// The whole graph's [`typed_sample_blocks`](crate::Graph::typed_sample_blocks).
    pub fn sample_blocks(
        &self,
        exchange: &dyn Exchange,
        seeds: Seeds<'_>,
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedBlocks> {
        self.collectively(exchange, ("sample", fanouts, agreed(options)), |link| {
            Call { link, seeds, fanouts, options, relation: relation_in(options) }.blocks()
        })
    }

    /// Likewise, [`typed_sample_subgraph`](crate::Graph::typed_sample_subgraph), but for `induced`.
    pub fn sample_subgraph(
        &self,
        exchange: &dyn Exchange,
        seeds: Seeds<'_>,
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedSubgraph> {
        self.collectively(exchange, ("sample", fanouts, agreed(options)), |link| {
            Call { link, seeds, fanouts, options, relation: relation_in(options) }.subgraph()
        })
    }

    /// Names a bad weight's edge by its id in the whole graph, where a part keeps only `origins`.
    fn ensure_weights(&self, options: &SampleOptions) -> Result<()> {
        let Some(name) = &options.weight else { return Ok(()) };
        for (at, edges) in self.graph.relations.iter().enumerate() {
            if edges.attributes.contains_key(name) && edges.ensure_weights(name).is_err() {
                self.with_edge_ids(at)?.ensure_weights(name)?;
            }
        }
        Ok(())
    }

    /// Whether the whole graph has any edges of one of a request's relations.
    fn has_edges(&self, request: &Request<'_>, relation: usize) -> bool {
        self.whole[request.followed[relation].edge_type].0 > 0
    }

    /// The whole graph's [`Request::lookback`].
    pub(super) fn lookback(&self, request: &Request<'_>) -> Result<Lookback> {
        request.lookback_among(|at| self.has_edges(request, at))
    }

    /// The whole graph's [`Sampling::seed_bounds`].
    pub(super) fn seed_bounds<'a, O, I>(
        &self,
        request: &Request<'_>,
        sampling: &Sampling<'a, O, I>,
    ) -> &'a [Bounds] {
        let filled =
            sampling.relations.iter().enumerate().filter(|it| self.has_edges(request, it.0));
        filled.filter_map(|(_, edges)| edges.times).next().map_or(&[ALWAYS], |(_, bounds)| bounds)
    }
}

pub(super) struct Call<'a> {
    pub(super) link: &'a Link<'a>,
    pub(super) seeds: Seeds<'a>,
    pub(super) fanouts: &'a [Vec<i64>],
    pub(super) options: &'a SampleOptions,
    /// The attribute of relations, if any rank may exclude only some of those.
    pub(super) relation: Option<&'a str>,
}

type Ends = Vec<(usize, usize)>;

impl Call<'_> {
    pub(super) fn blocks(&self) -> Result<TypedBlocks> {
        with_widths!(self.link.part.graph, self.blocks_of())
    }

    pub(super) fn subgraph(&self) -> Result<TypedSubgraph> {
        with_widths!(self.link.part.graph, self.subgraph_of())
    }

    fn blocks_of<O: TensorId, I: TensorId>(&self) -> Result<TypedBlocks> {
        self.hops::<O, I>(Frontier::All).and_then(|(hops, ends)| TypedBlocks::of(hops, &ends))
    }

    fn subgraph_of<O: TensorId, I: TensorId>(&self) -> Result<TypedSubgraph> {
        TypedSubgraph::of(self.hops::<O, I>(Frontier::New)?.0)
    }

    /// The hops, and the two node types of each of their relations.
    fn hops<O: TensorId, I: TensorId>(&self, frontier: Frontier) -> Result<(Hops<O, I>, Ends)> {
        let Self { link, seeds, options, relation, .. } = *self;
        let part = link.part;
        ensure!(
            !options.induced,
            "induced needs a whole graph; leave it out, or load the graph with gb.load"
        );
        part.graph.ensure_scalable(options, seeds)?;
        let fanouts = part.graph.hop_fanouts(self.fanouts)?;
        let local = link.local(options, relation)?;
        let request = local.request(seeds, options)?;
        let fanouts = Vec::from_iter(fanouts.into_iter().map(|hop| request.fanouts(hop)));
        let hidden = &Hidden::new(part, &request, relation)?;
        // The owners of the rows do the excluding.
        let bare = SampleOptions {
            excluded: Vec::new(),
            disjoint: options.is_disjoint(),
            ..options.clone()
        };
        let request = &Request { options: &bare, ..request };

        let hops = request.on_cpu(|sampling, seeds| {
            let seeds = seeds.into_iter().map(Ids::convert).collect::<Result<_>>()?;
            let step =
                Hop { link, request, sampling, hidden, is_dated: options.goes_by_edge_time() };
            if step.is_dated {
                let seeds = (seeds, part.seed_bounds(request, sampling));
                let plan = (fanouts.len(), frontier, part.lookback(request)?);
                return sampling.hops_by_edge_time(seeds, plan, |hop, rows| {
                    step.sample((hop, &fanouts[hop]), rows)
                });
            }
            sampling.hops_by(seeds, (fanouts.len(), frontier), |hop, rows, visited| {
                let sampled = step.sample((hop, &fanouts[hop]), rows)?.into_iter();
                let relabelled = sampled.zip(&sampling.relations).map(|((mut taken, _), edges)| {
                    let seed_index = rows[edges.destination].seed_index;
                    visited[edges.source].relabel(&mut taken, seed_index).map(|()| taken)
                });
                relabelled.collect()
            })
        });
        let hops = hops.or_else(|error| part.ensure_weights(options).and(Err(error)));
        Ok((hops.map_err(Error::index_as_invalid)?, request.ends()))
    }
}
