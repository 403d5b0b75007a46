//! Several hops of sampling and relabelling, over one relation or many.
//!
//! Node ids count within their type, and each type has its own list of the nodes met so far.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use super::column::{Column, Strided};
use super::csr;
use super::excluded::{ExcludedEdges, RowExclusions};
use super::period::{self, Period};
use super::recent::Recent;
use super::rows::{Plan, Taken};
use super::runs::{Bounds, Rows, Run};
use super::sample::{ALL, HubWeights, Sampler, TimeFilter};
use super::visited::Visited;
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, carve};
use crate::runtime::rng::Key;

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
    /// The `times` and `bounds` of a [`Period`].
    pub(crate) times: Option<(&'a [i64], &'a [Bounds])>,
    /// No key is less than the first of these, or greater than the second.
    pub(crate) extent: [i64; 2],
    /// If `times` are in another order than the other arrays: the position that each belongs to.
    pub(crate) order: Option<Ids<'a>>,
    /// See [`Period::end_times`].
    pub(crate) end_times: Option<&'a [i64]>,
    /// In a grown graph, the edges that were added to these arrays.
    pub(crate) recent: Option<&'a [Arc<Recent>]>,
    pub(crate) holes: Option<ExcludedEdges>,
}

/// The times of a relation's sources. They are needed only if some edge is earlier than its source,
/// since a seed must not see that edge before the source exists.
#[derive(Clone, Copy)]
pub(crate) struct SourceTimes<'a> {
    /// For each source, a number that orders as its time does.
    pub(crate) times: &'a [i64],
    /// For each seed, or for all: the first such number that it does not see.
    pub(crate) ends: &'a [i64],
}

/// The options that steer the kernels, on the CPU and on a GPU.
/// [`SampleOptions`](crate::SampleOptions) describes them. Those that name an attribute reach a
/// kernel as that attribute's array.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HopOptions {
    pub(crate) replace: bool,
    pub(crate) labor: bool,
    pub(crate) latest: bool,
    pub(crate) disjoint: bool,
    pub(crate) edge_scale: bool,
}

/// What all the hops of one call share.
pub(crate) struct Sampling<'a, O, I> {
    pub(crate) relations: Vec<InEdges<'a, O, I>>,
    /// For each relation. It is empty if the call has no time.
    pub(crate) source_times: Vec<Option<SourceTimes<'a>>>,
    /// For each node type.
    pub(crate) num_nodes: Vec<usize>,
    pub(crate) options: HopOptions,
    pub(crate) key: Key,
}

/// The nodes of one type that a hop samples for.
#[derive(Clone, Copy)]
pub(crate) struct HopNodes<'a> {
    pub(crate) nodes: Ids<'a>,
    /// In a disjoint batch, the position of the seed that each was sampled for.
    pub(crate) seed_index: Ids<'a>,
    /// Each node's position in the hop's whole list, if these are only some of them, as when a rank
    /// samples for another.
    pub(crate) places: Option<Ids<'a>>,
    /// What each node may see, unless that goes by its seed.
    pub(crate) bounds: Option<&'a [Bounds]>,
}

impl<'a> HopNodes<'a> {
    pub(crate) fn new(nodes: Ids<'a>, seed_index: Ids<'a>) -> Self {
        Self { nodes, seed_index, places: None, bounds: None }
    }
}

/// Which nodes a hop samples for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Frontier {
    /// All that were met so far, as DGL's blocks have it.
    All,
    /// Those that the last hop added, as PyG's subgraphs have it.
    New,
}

impl Frontier {
    /// Which of one type's nodes those are. `num_visited` is as in [`Hops`].
    pub(super) fn range(
        self,
        num_visited: &[Vec<usize>],
        hop: usize,
        node_type: usize,
    ) -> Range<usize> {
        let start = if self == Self::New && hop > 0 { num_visited[hop - 1][node_type] } else { 0 };
        start..num_visited[hop][node_type]
    }
}

pub(crate) struct Hops<O, I> {
    /// For each node type: the seeds, then the other nodes in the order they were met.
    pub(crate) nodes: Vec<Buffer<I>>,
    /// For each node type of a disjoint batch: the seed that each node was sampled for.
    pub(crate) seed_index: Option<Vec<Buffer<I>>>,
    /// For the start and then for each hop: how many nodes of each type had been met.
    pub(crate) num_visited: Vec<Vec<usize>>,
    /// For each hop and relation. Its `indices` are positions in `nodes`.
    pub(crate) edges: Vec<Vec<Taken<O, I>>>,
}

/// The key of one relation's part of a hop. With LABOR, relations from one node type share theirs.
pub(crate) fn hop_key(
    key: Key,
    labor: bool,
    (hop, relation, source): (usize, usize, usize),
    (relations, node_types): (usize, usize),
) -> Key {
    key.child(if labor { hop * node_types + source } else { hop * relations + relation } as u64)
}

impl<O: Id, I: Id> Sampling<'_, O, I> {
    /// A relation's offsets, and the number of entries that they point into.
    pub(crate) fn offsets(&self, relation: usize) -> (Ids<'_>, usize) {
        let edges = &self.relations[relation];
        (O::ids(edges.indptr), edges.indices.len())
    }

    /// The places that hold a relation's edges, in order of id.
    pub(crate) fn runs(&self, relation: usize) -> Vec<Run<'_>> {
        let edges = &self.relations[relation];
        let stored = Run {
            rows: Rows::Offsets(O::ids(edges.indptr)),
            times: edges.times.map(|(times, _)| times),
            extent: edges.extent,
            order: edges.order,
            sources: I::ids(edges.indices),
            ids: edges.edge_ids.map(O::ids),
            end_times: edges.end_times,
            late_sources: self.source_times.get(relation).copied().flatten().map(|it| it.times),
            relation,
        };
        let recent = edges.recent.into_iter().flatten().map(|recent| recent.run(relation));
        [stored].into_iter().chain(recent).collect()
    }

    /// Lends `run` the sampler of one relation in one hop. `key` is the key of the whole call.
    pub(crate) fn with_sampler<T>(
        &self,
        key: Key,
        (hop, relation): (usize, usize),
        HopNodes { nodes: seeds, seed_index, places, bounds: own }: HopNodes<'_>,
        fanout: usize,
        run: impl FnOnce(&Sampler<'_>) -> Result<T>,
    ) -> Result<T> {
        let edges = &self.relations[relation];
        let types = (self.relations.len(), self.num_nodes.len());
        let sources = self.source_times.get(relation).copied().flatten();
        let end = |ends, row: usize| {
            own.map_or_else(|| period::of_row(ends, Some(seed_index), row), |own| own[row][1])
        };
        let ends =
            sources.map(|it| id::tabulate(seeds.len(), |row| end(it.ends, row))).transpose()?;
        let sampler = Sampler {
            fanouts: &[fanout],
            replace: self.options.replace,
            labor: self.options.labor,
            key: hop_key(key, self.options.labor, (hop, relation, edges.source), types),
            sources: I::ids(edges.indices),
            types: None,
            weights: edges.weights.map(|(weights, _)| weights),
            hubs: edges.weights.and_then(|(_, hubs)| hubs),
            time: sources.zip(ends.as_deref()).map(|(sources, columns)| TimeFilter {
                columns,
                nodes: Some((
                    Column::I64(Strided { data: sources.times, stride: 1 }),
                    sources.times.len(),
                )),
                edges: None,
            }),
            period: edges.times.map(|(times, bounds)| Period {
                times,
                end_times: edges.end_times,
                bounds: own.unwrap_or(bounds),
                seed_index: own.is_none().then_some(seed_index),
                latest: if self.options.latest { fanout } else { ALL },
            }),
            excluded: edges.holes.as_ref().map(|edges| RowExclusions { edges, seed_index }),
            places,
        };
        run(&sampler)
    }

    /// Samples one relation in one hop. If `visited` is given, it relabels the sources, and its
    /// number is the [`Plan::margin`] to leave before the result.
    pub(crate) fn sample(
        &self,
        key: Key,
        (hop, relation): (usize, usize),
        rows: HopNodes<'_>,
        fanout: usize,
        visited: Option<(&mut Visited<I>, usize)>,
    ) -> Result<Taken<O, I>> {
        let mut taken = self.draw(key, (hop, relation), rows, fanout, visited)?;
        self.add_scales(key, (hop, relation), rows, fanout, &mut taken).map(|()| taken)
    }

    /// Gives what was `taken` for these arguments its scales, if they are asked for.
    pub(super) fn add_scales(
        &self,
        key: Key,
        (hop, relation): (usize, usize),
        rows: HopNodes<'_>,
        fanout: usize,
        taken: &mut Taken<O, I>,
    ) -> Result<()> {
        const CHUNK: usize = 256;

        if !self.options.edge_scale {
            return Ok(());
        }
        let (mut scales, indptr) = (Buffer::new(taken.len())?, &taken.indptr[..]);
        self.with_sampler(key, (hop, relation), rows, fanout, |sampler| {
            let (rows, mut left) = (
                Plan::locate(self.offsets(relation), ("seeds", rows.nodes), sampler)?,
                &mut scales[..],
            );
            let len =
                |first: usize, rows: usize| indptr[first + rows].index() - indptr[first].index();
            let tasks = rows.chunks(CHUNK).enumerate().map(|(task, rows)| {
                (task * CHUNK, rows, carve(&mut left, len(task * CHUNK, rows.len())))
            });
            parallel::for_each_with(tasks, |scratch, (first, rows, mut out)| {
                (first..).zip(rows).try_for_each(|(column, row)| {
                    sampler.scales(column, row.span, scratch, carve(&mut out, len(column, 1)))
                })
            })
        })?;
        taken.scales = Some(scales);
        Ok(())
    }

    fn draw(
        &self,
        key: Key,
        (hop, relation): (usize, usize),
        rows: HopNodes<'_>,
        fanout: usize,
        visited: Option<(&mut Visited<I>, usize)>,
    ) -> Result<Taken<O, I>> {
        let edges = &self.relations[relation];
        if edges.order.is_some() || edges.recent.is_some() {
            let (mut taken, _) = self.events(key, (hop, relation), rows, (fanout, false))?;
            if let Some((visited, _)) = visited {
                visited.relabel(&mut taken, rows.seed_index)?;
            }
            return Ok(taken);
        }
        self.with_sampler(key, (hop, relation), rows, fanout, |sampler| {
            let mut plan = Plan::new(self.offsets(relation), ("seeds", rows.nodes), sampler)?;
            match visited {
                Some((visited, margin)) => {
                    plan.margin = if self.options.disjoint { 0 } else { margin };
                    visited.fill(&plan, (edges.indices, edges.edge_ids), rows.seed_index)
                }
                None => plan.fill(Some(edges.indices), edges.edge_ids),
            }
        })
    }

    /// A hop for each of `fanouts`, from valid `seeds` of each node type.
    pub(crate) fn hops(
        &self,
        seeds: Vec<Buffer<I>>,
        fanouts: &[Vec<usize>],
        frontier: Frontier,
    ) -> Result<Hops<O, I>> {
        let mut earlier = vec![0; self.relations.len()];
        self.hops_by(seeds, (fanouts.len(), frontier), |hop, rows, visited| {
            // The last hop has most of an edge list, so the others are copied in front of it.
            let is_listed = frontier == Frontier::New && hop + 1 == fanouts.len();
            let sample = |(at, edges): (usize, &InEdges<'_, O, I>)| {
                let visited =
                    Some((&mut visited[edges.source], if is_listed { earlier[at] } else { 0 }));
                let rows = rows[edges.destination];
                let taken = self.sample(self.key, (hop, at), rows, fanouts[hop][at], visited)?;
                earlier[at] += taken.len();
                Ok(taken)
            };
            self.relations.iter().enumerate().map(sample).collect()
        })
    }

    /// Runs `count` hops. For each, `sample` gets the hop's number and, by node type, the nodes to
    /// sample for and those visited so far. It returns each relation's edges, relabelled.
    pub(crate) fn hops_by(
        &self,
        seeds: Vec<Buffer<I>>,
        (count, frontier): (usize, Frontier),
        mut sample: impl FnMut(usize, &[HopNodes<'_>], &mut [Visited<I>]) -> Result<Vec<Taken<O, I>>>,
    ) -> Result<Hops<O, I>> {
        let (mut nodes, mut first) = (Vec::new(), 0);
        let total = seeds.iter().map(|seeds| seeds.len()).sum();
        for (seeds, &count) in seeds.into_iter().zip(&self.num_nodes) {
            let len = seeds.len();
            nodes.push(match self.options.disjoint {
                true => Visited::disjoint(seeds, count, (first, total))?,
                false => Visited::shared(seeds, count),
            });
            first += len;
        }
        let counts = |nodes: &[Visited<I>]| -> Vec<usize> {
            nodes.iter().map(|nodes| nodes.nodes().len()).collect()
        };
        let (mut num_visited, mut edges) = (vec![counts(&nodes)], Vec::new());
        for hop in 0..count {
            parallel::check_interrupt()?;
            let range = |node_type| frontier.range(&num_visited, hop, node_type);
            let copies = nodes.iter().enumerate().map(|(at, known)| known.copy(range(at)));
            let copies: Vec<_> = copies.collect::<Result<_>>()?;
            let rows =
                copies.iter().map(|(nodes, seeds)| HopNodes::new(I::ids(nodes), I::ids(seeds)));
            let sampled = sample(hop, &rows.collect::<Vec<_>>(), &mut nodes)?;
            memory::push(&mut num_visited, counts(&nodes))?;
            memory::push(&mut edges, sampled)?;
        }
        let (nodes, seeds): (_, Vec<_>) = nodes.into_iter().map(Visited::finish).unzip();
        Ok(Hops { nodes, seed_index: seeds.into_iter().collect(), num_visited, edges })
    }
}

impl<O: Id, I: Id> Hops<O, I> {
    /// One relation's edges from all hops of a [`Frontier::New`] sample: the sources followed by
    /// the destinations, and the edge ids.
    pub(crate) fn take_edge_list(&mut self, relation: usize) -> Result<(Buffer<I>, Buffer<O>)> {
        let total: usize = self.edges.iter().map(|hop| hop[relation].len()).sum();
        let (mut ends, mut ids) = match self.edges.last_mut().map(|hop| &mut hop[relation]) {
            Some(last) if last.ids.len() == total => (take(&mut last.indices), take(&mut last.ids)),
            _ => (Buffer::default(), Buffer::new(total)?),
        };
        ends.resize(2 * total)?;
        let (mut sources, mut destinations) = ends.split_at_mut(total);
        let (mut ids_left, mut first) = (&mut ids[..], 0);
        for hop in self.edges.iter().map(|hop| &hop[relation]) {
            parallel::copy(&hop.indices, carve(&mut sources, hop.ids.len()))?;
            parallel::copy(&hop.ids, carve(&mut ids_left, hop.ids.len()))?;
            let destinations = carve(&mut destinations, hop.len());
            csr::expand_into(&hop.indptr, destinations, |row| I::of(first + row))?;
            first += hop.indptr.len() - 1;
        }
        Ok((ends, ids))
    }
}
