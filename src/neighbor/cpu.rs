//! Neighbour sampling through `cpu/hops.rs`.

use std::sync::Arc;

use indexmap::IndexMap;
use tch::Tensor;

use super::request::Request;
use super::results::{Neighbors, TypedBlocks, TypedSubgraph};
use super::seed_times::Timed;
use crate::cpu::excluded::{ExcludedEdges, Pairs, Searched, SortedPairs};
use crate::cpu::hops::{Frontier, HopNodes, Hops, InEdges, Sampling, SourceTimes};
use crate::cpu::hub_sources::HubSources;
use crate::cpu::induced::Members;
use crate::graph::attribute::flattened;
use crate::graph::indexes::node_times::NodeTimes;
use crate::graph::indexes::view::View;
use crate::runtime::error::{Error, Result};
use crate::runtime::id::{self, Ids};
use crate::runtime::memory::Buffer;
use crate::runtime::random;
use crate::runtime::tensor::{Array, TensorId};

/// A [`Timed`] as arrays.
struct TimeArrays<'a> {
    keys: Array<'a>,
    extent: [i64; 2],
    bounds: Array<'a>,
    order: Option<Array<'a>>,
    end_keys: Option<Array<'a>>,
    late_sources: Option<[Array<'a>; 2]>,
}

impl<'a> TimeArrays<'a> {
    fn of(Timed { timeline, sorted, bounds, late_sources }: &'a Timed) -> Result<Self> {
        let array = |values: &'a Tensor| Array::new("time", values);
        let late = |(nodes, ends): &'a (Arc<NodeTimes>, Tensor)| {
            Ok::<_, Error>([array(&nodes.keys)?, array(ends)?])
        };
        Ok(Self {
            keys: array(&timeline.keys)?,
            extent: timeline.extent,
            bounds: Array::new("times", bounds)?,
            order: timeline.order.as_deref().filter(|_| sorted.is_none()).map(array).transpose()?,
            end_keys: timeline.end_keys.as_deref().map(array).transpose()?,
            late_sources: late_sources.as_ref().map(late).transpose()?,
        })
    }

    /// Gives `edges` their times, and returns those of their sources.
    fn lend<'b, O, I>(&'b self, edges: &mut InEdges<'b, O, I>) -> Result<Option<SourceTimes<'b>>> {
        edges.times = Some((self.keys.ids_as()?, self.bounds.ids_as()?.as_chunks().0));
        edges.extent = self.extent;
        edges.order = self.order.as_ref().map(Array::ids).transpose()?;
        edges.end_times = self.end_keys.as_ref().map(Array::ids_as).transpose()?;
        let Some([times, ends]) = &self.late_sources else { return Ok(None) };
        Ok(Some(SourceTimes { times: times.ids_as()?, ends: ends.ids_as()? }))
    }
}

impl Request<'_> {
    pub(crate) fn neighbors<O: TensorId, I: TensorId>(
        &self,
        fanouts: &[usize],
    ) -> Result<Vec<Neighbors>> {
        self.on_cpu::<O, I, _>(|sampling, seeds| {
            let sample = |(at, &fanout): (usize, &usize)| {
                let node_type = self.relations[at].destination;
                let first: usize = seeds[..node_type].iter().map(|seeds| seeds.len()).sum();
                let seed_index = sampling
                    .options
                    .disjoint
                    .then(|| id::tabulate(seeds[node_type].len(), |row| (first + row) as i64));
                let seed_index = seed_index.transpose()?.unwrap_or_default();
                let rows = HopNodes::new(seeds[node_type], Ids::I64(&seed_index));
                Neighbors::of(sampling.sample(sampling.key, (0, at), rows, fanout, None)?)
            };
            fanouts.iter().enumerate().map(sample).collect()
        })
    }

    pub(crate) fn blocks<O: TensorId, I: TensorId>(
        &self,
        fanouts: &[Vec<usize>],
    ) -> Result<TypedBlocks> {
        TypedBlocks::of(self.hops::<O, I>(fanouts, Frontier::All)?, &self.ends())
    }

    pub(crate) fn subgraph<O: TensorId, I: TensorId>(
        &self,
        fanouts: &[Vec<usize>],
    ) -> Result<TypedSubgraph> {
        if !self.options.induced {
            return TypedSubgraph::of(self.hops::<O, I>(fanouts, Frontier::New)?);
        }
        let induced = self.on_cpu::<O, I, _>(|sampling, seeds| {
            let seeds = seeds.into_iter().map(Ids::convert).collect::<Result<_>>()?;
            let mut hops = sampling.hops(seeds, fanouts, Frontier::New)?;
            hops.edges.clear();
            let hubs = |at| self.hub_sources(at);
            let edges = sampling.induce(&hops.members(), self.num_seeds()?, &hubs)?;
            TypedSubgraph::nodes_of(&mut hops)?.with_induced(edges)
        });
        induced.map_err(Error::index_as_invalid)
    }

    /// The subgraph that the valid `nodes` of each type induce.
    pub(crate) fn among<O: TensorId, I: TensorId>(
        &self,
        sampling: &Sampling<'_, O, I>,
        nodes: Vec<Buffer<I>>,
    ) -> Result<TypedSubgraph> {
        let members = nodes.iter().map(|nodes| Members {
            nodes,
            seed_index: None,
            hop_ends: vec![nodes.len()],
        });
        let edges = sampling.induce(&members.collect::<Vec<_>>(), 0, &|at| self.hub_sources(at))?;
        let num_visited = vec![nodes.iter().map(|nodes| nodes.len()).collect()];
        let mut hops = Hops::<O, I> { nodes, seed_index: None, num_visited, edges: Vec::new() };
        TypedSubgraph::nodes_of(&mut hops)?.with_induced(edges)
    }

    pub(crate) fn hub_sources(&self, relation: usize) -> Result<Option<Arc<HubSources>>> {
        self.relation(relation).view(None)?.hub_sources()
    }

    fn hops<O: TensorId, I: TensorId>(
        &self,
        fanouts: &[Vec<usize>],
        frontier: Frontier,
    ) -> Result<Hops<O, I>> {
        let hops = self.on_cpu(|sampling, seeds| {
            let seeds = seeds.into_iter().map(Ids::convert).collect::<Result<_>>()?;
            if !self.options.goes_by_edge_time() {
                return sampling.hops(seeds, fanouts, frontier);
            }
            let seeds = (seeds, sampling.seed_bounds());
            let plan = (fanouts.len(), frontier, self.lookback()?);
            sampling.hops_by_edge_time(seeds, plan, |hop, rows| {
                let sample = |(at, edges): (usize, &InEdges<'_, O, I>)| {
                    let rows = rows[edges.destination];
                    sampling.dated_sample(sampling.key, (hop, at), rows, fanouts[hop][at])
                };
                sampling.relations.iter().enumerate().map(sample).collect()
            })
        });
        hops.map_err(Error::index_as_invalid)
    }

    /// Calls `run` with the request as slices, and with the seeds of each type.
    pub(crate) fn on_cpu<O: TensorId, I: TensorId, T>(
        &self,
        run: impl FnOnce(&Sampling<'_, O, I>, Vec<Ids<'_>>) -> Result<T>,
    ) -> Result<T> {
        let (graph, options) = (self.graph, self.options);
        let arrays = self.seeds.iter().map(|ids| ids.map(|ids| Array::vector(self.name, ids)));
        let arrays: Vec<_> = arrays.map(Option::transpose).collect::<Result<_>>()?;
        let mut seeds = Vec::with_capacity(arrays.len());
        let num_nodes = Vec::from_iter((0..arrays.len()).map(|at| self.snapshot().node_count(at)));
        for (at, (array, &count)) in arrays.iter().zip(&num_nodes).enumerate() {
            let ids = array.as_ref().map_or(Ok(Ids::I64(&[])), Array::ids)?;
            let checked = ids.ensure_below(self.name, count, "nodes");
            checked.map_err(|error| graph.about_nodes(at, error))?;
            seeds.push(ids);
        }

        self.ensure_times()?;

        let view = |at| self.relation(at).view(options.weight.as_deref());
        let views: Vec<_> = (0..self.relations.len()).map(view).collect::<Result<_>>()?;
        let mut relations: Vec<_> = views.iter().map(View::in_edges).collect::<Result<_>>()?;
        let timed = self.timed.iter().map(|timed| timed.as_ref().map(TimeArrays::of).transpose());
        let timed: Vec<_> = timed.collect::<Result<_>>()?;
        let lend = |(arrays, edges)| {
            Option::as_ref(arrays).map_or(Ok(None), |it| TimeArrays::lend(it, edges))
        };
        let source_times = timed.iter().zip(&mut relations).map(lend).collect::<Result<_>>()?;
        for (edges, recent) in relations.iter_mut().zip(self.added.iter().flat_map(|it| &it.recent))
        {
            edges.recent = Some(recent);
        }
        if !options.excluded.is_empty() {
            self.exclude(&views, &mut relations)?;
        }
        let sampling = Sampling {
            relations,
            source_times,
            num_nodes,
            options: options.for_kernels(),
            key: random::next_key(options.seed),
        };
        // If a kernel failed on a bad weight, checking the weights here gives a better message,
        // with the attribute's name and the edge's id.
        run(&sampling, seeds).or_else(|error| self.ensure_weights().and(Err(error)))
    }

    /// Finds each relation's excluded edges.
    fn exclude<O: TensorId, I: TensorId>(
        &self,
        views: &[View<'_>],
        relations: &mut [InEdges<'_, O, I>],
    ) -> Result<()> {
        // The relations that have the same lists of pairs share the work of sorting them.
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for (at, lists) in self.excluded_lists().into_iter().enumerate() {
            alike.entry(lists).or_default().push(at);
        }
        let num_seeds = self.num_seeds()?;
        let name =
            self.options.excluded.iter().find_map(|pairs| Some(&pairs.relations.as_ref()?.0));
        let stored = name.map(|name| self.graph.stored_edge_attribute(0, name)).transpose()?;
        let values = stored.as_ref().map(|it| flattened(&it.0)).transpose()?;
        let values =
            values.as_ref().map(|values| Array::strided("relation", values)).transpose()?;
        let places = stored
            .iter()
            .find_map(|it| Some(Array::vector("positions", it.1.as_ref()?)))
            .transpose()?;
        let places = places.as_ref().map(Array::ids).transpose()?;
        let by_id = values.as_ref().map(Array::column).transpose()?.map(|values| (values, places));
        for (lists, edge_types) in alike.iter().filter(|(lists, _)| !lists.is_empty()) {
            let pairs = self.sorted_pairs(lists)?;
            for &at in edge_types {
                let (InEdges { indptr, indices, edge_ids, .. }, hubs) =
                    (&relations[at], views[at].hub_sources()?);
                let flags = self.relation(at).is_outgoing.as_ref();
                let flags = flags.map(|flags| Array::vector("flags", flags)).transpose()?;
                let is_outgoing = flags.as_ref().map(Array::bytes);
                let relation_of = |position: usize| {
                    let id = edge_ids.map_or(position, |ids| ids[position].index());
                    by_id.map_or(0, |(values, places)| {
                        values.floor(places.map_or(id, |it| it.get(id) as usize))
                    })
                };
                let edges = Searched {
                    indptr,
                    indices,
                    is_outgoing,
                    relation_of: &relation_of,
                    hubs: hubs.as_deref(),
                };
                let excluded = ExcludedEdges::new(edges, &pairs, num_seeds)?;
                relations[at].holes = Some(excluded).filter(|excluded| !excluded.is_empty());
            }
        }
        Ok(())
    }

    fn sorted_pairs(&self, lists: &[(usize, bool)]) -> Result<SortedPairs> {
        let mut arrays = Vec::new();
        for &(list, is_outgoing) in lists {
            let pairs = &self.options.excluded[list];
            let (far, near) = pairs.ends(is_outgoing);
            let seeds = pairs.seed_index.as_ref().map(|seeds| Array::vector("seeds", seeds));
            let ends = (Array::vector("src", far)?, Array::vector("dst", near)?);
            let relations = pairs.relations.as_ref().map(|it| Array::vector("relations", &it.1));
            arrays.push((ends, seeds.transpose()?, relations.transpose()?));
        }
        let lists =
            arrays.iter().zip(lists).map(|(((src, dst), seeds, relations), &(_, is_outgoing))| {
                let seed_index = seeds.as_ref().map(Array::ids).transpose()?;
                let relations = relations.as_ref().map(Array::ids).transpose()?;
                Ok(Pairs {
                    sources: src.ids()?,
                    destinations: dst.ids()?,
                    seed_index,
                    relations,
                    is_outgoing,
                })
            });
        SortedPairs::new(&lists.collect::<Result<Vec<_>>>()?)
    }
}
