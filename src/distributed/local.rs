//! What a part needs beside its own rows to sample by time or in another direction. The parts build
//! each of these together, when a call first needs it.

use std::borrow::Cow;
use std::sync::Arc;

use tch::Tensor;

use super::Part;
use super::exchange::Link;
use crate::graph::attribute::{Attribute, flattened};
use crate::graph::direction::{Direction, Followed};
use crate::graph::indexes::time_keys::times_of;
use crate::graph::indexes::timeline::Times;
use crate::graph::indexes::twins::Overlap;
use crate::graph::relation::Relation;
use crate::graph::{Graph, NodeSet, dates};
use crate::neighbor::options::SampleOptions;
use crate::neighbor::request::Request;
use crate::primitives::ids::{self, host_copy};
use crate::primitives::select::index_select;
use crate::runtime::error::Result;
use crate::runtime::tensor::{ArgumentInfo, Array};

/// How many nodes' times are fetched in one round.
const STEP: usize = 1 << 22;

/// This part's rows, as one kind of call reads them.
pub(super) struct Local {
    /// The part's graph. With a time, its nodes have the times of all nodes, and no other attribute.
    pub(super) graph: Arc<Graph>,
    followed: Vec<Followed>,
    /// For each of `followed`: its rows and, if the call has a time, their times.
    relations: Vec<Relation>,
    times: Vec<Option<Times>>,
}

impl Part {
    /// This part's share of an edge type, with the whole graph's edge ids.
    pub(super) fn with_edge_ids(&self, edge_type: usize) -> Result<Relation> {
        let edges = &self.graph.relations[edge_type];
        let Some(origins) = &self.whole[edge_type].1 else { return Ok(edges.clone()) };
        // These checks come first, since ATen would read a freed storage without noticing.
        let destinations = edges.destinations()?;
        Array::vector("origins", origins)?.ensure_len(edges.num_destinations, "rows")?;
        let shifts = origins.f_sub(&edges.indptr.f_slice(0, 0, -1, 1)?)?;
        let positions = ids::range_beside(origins, 0..edges.num_edges, shifts.f_kind()?)?;
        edges.with_ids(Some(index_select(&shifts, &destinations)?.f_add(&positions)?))
    }
}

impl Link<'_> {
    /// The part's graph with edge ids. With a `time`, its nodes have the times of all nodes and no
    /// other attribute, and an undated mirror of a dated edge type has that attribute too.
    pub(super) fn graph(&self, time: Option<&str>) -> Result<Arc<Graph>> {
        let part = self.part;
        let Some(name) = time else {
            return self.once("ids", || {
                let relations = (0..part.whole.len()).map(|at| part.with_edge_ids(at));
                Ok(Graph {
                    relations: relations.collect::<Result<_>>()?,
                    ..Graph::clone(&part.graph)
                })
            });
        };
        part.graph.holds_dates(name)?;
        self.once(("dated", name), || {
            let undated = self.graph(None)?;
            let mut graph = Graph::clone(&undated);
            for (at, nodes) in graph.nodes.iter_mut().enumerate() {
                let times = self.node_times(at, name)?.map(|times| (name.to_owned(), times));
                *nodes = NodeSet::new(
                    nodes.name.clone(),
                    nodes.count as i64,
                    times.into_iter().collect(),
                )?;
            }
            for (at, edges) in graph.relations.iter_mut().enumerate() {
                match self.mirrored_times(&undated, at, name)? {
                    Some(times) => {
                        edges
                            .attributes
                            .insert(name.into(), Attribute::new(times, Arc::default())?);
                        if part.graph.holds_dates(name)? {
                            graph.dates.insert(dates::edge_key(at, name));
                        }
                    }
                    None => edges.role.is_no_mirror = true,
                }
            }
            Ok(graph)
        })
    }

    /// The attribute `name` of all nodes of one type, if they have it.
    fn node_times(&self, node_type: usize, name: &str) -> Result<Option<Tensor>> {
        let nodes = &self.part.graph.nodes[node_type];
        let Some(own) = nodes.attributes.get(name) else { return Ok(None) };
        ArgumentInfo::vector(&format!("node attribute '{name}'"), &flattened(own)?)?;
        let (mut pieces, names) = (Vec::new(), [name.to_owned()]);
        for first in (0..nodes.count.max(1)).step_by(STEP) {
            let ids =
                ids::range_beside(own, first..nodes.count.min(first + STEP), tch::Kind::Int64)?;
            let listed = (0..self.part.owners.len()).map(|at| (at == node_type).then_some(&ids));
            let mut fetched = self.fetch(&Vec::from_iter(listed), &names, None)?;
            pieces.push(flattened(&fetched.swap_remove(node_type)[name])?);
        }
        ids::joined(&Vec::from_iter(&pieces)).map(Some)
    }

    /// The times that an undated edge type takes from those that it mirrors, if there are any.
    fn mirrored_times(
        &self,
        graph: &Graph,
        edge_type: usize,
        name: &str,
    ) -> Result<Option<Tensor>> {
        let edges = &graph.relations[edge_type];
        if edges.attributes.contains_key(name)
            || self.part.whole[edge_type].0 == 0
            || !edges.may_mirror(&graph.relations, name)
        {
            return Ok(None);
        }
        let mut opposite = Vec::new();
        for (at, other) in graph.relations.iter().enumerate() {
            if (other.destination, other.source) == (edges.source, edges.destination)
                && other.attributes.contains_key(name)
            {
                // Turned twice, they run as they did, but start at this part's rows.
                let ours = self.turned((at, other), Direction::Out, &[Some(name)])?;
                opposite.push(ours.with_ids(None)?.turned(Direction::Out, Some(name))?);
            }
        }
        let total = |Overlap { undated, dated, common }| {
            let sums =
                self.reduce(&[undated, dated, common].map(|it| it as i64), i64::wrapping_add)?;
            let [undated, dated, common] = [0, 1, 2].map(|at| sums[at] as usize);
            Ok(Overlap { undated, dated, common })
        };
        let keys =
            edges.mirror_keys(&Vec::from_iter(opposite.iter().map(|it| &**it)), name, &total)?;
        let times = |(kind, keys)| times_of(host_copy(&keys)?, kind, &[edges.num_edges as i64]);
        keys.map(times).transpose()
    }

    /// The rows that a call with these options reads. `relation` names one more attribute that they
    /// need.
    pub(super) fn local(
        &self,
        options: &SampleOptions,
        relation: Option<&str>,
    ) -> Result<Arc<Local>> {
        let (direction, weight) = (options.direction, options.weight.as_deref());
        let time = options.time.as_ref().map(|time| time.attribute.as_str());
        self.part.graph.ensure_edge_attribute(weight)?;
        let followed = self.part.graph.followed(direction);
        if direction == Direction::In && time.is_none() {
            let graph = Arc::clone(&self.part.graph);
            let relations = graph.relations.clone();
            return Ok(Arc::new(Local { graph, followed, relations, times: Vec::new() }));
        }
        let graph = self.graph(time)?;
        let names = [time, weight, relation];
        let carried = if direction == Direction::In { &names[..1] } else { &names };
        self.once(("local", direction, carried), || {
            let rows = |&Followed { edge_type, direction }: &Followed| {
                let edges = &graph.relations[edge_type];
                match direction {
                    Direction::In => Ok(edges.clone()),
                    _ => self
                        .turned((edge_type, edges), direction, &names)
                        .map(|it| Relation::clone(&it)),
                }
            };
            let relations = followed.iter().map(rows).collect::<Result<Vec<_>>>()?;
            let times =
                time.map_or(Ok(Vec::new()), |name| self.timelines(&graph, &relations, name))?;
            Ok(Local { graph, followed, relations, times })
        })
    }

    fn timelines(
        &self,
        graph: &Graph,
        relations: &[Relation],
        name: &str,
    ) -> Result<Vec<Option<Times>>> {
        // A timeline may compare a row's own time with its sources'. So the rows get node types of
        // their own, which have only this part's nodes.
        let owned = self.part.graph.nodes.iter().zip(&self.part.owners);
        let owned = owned.map(|(nodes, ranks)| NodeSet { count: ranks.owned(), ..nodes.clone() });
        let rows = |it: &Relation| Relation {
            destination: graph.nodes.len() + it.destination,
            ..it.clone()
        };
        let apart = Graph {
            nodes: graph.nodes.iter().cloned().chain(owned).collect(),
            relations: relations.iter().map(rows).collect(),
            ..graph.clone()
        };
        let (mut all, mut are_late) = (Vec::new(), Vec::new());
        for (edge_type, edges) in apart.relations.iter().enumerate() {
            let (followed, sources) = (
                Followed { edge_type, direction: Direction::In },
                graph.nodes[edges.source].times(name)?,
            );
            let times = apart.timeline((followed, edges), name, sources.as_ref())?;
            are_late.push(times.as_ref().is_some_and(|(_, late)| late.is_some()).into());
            all.push(times.map(|(timeline, _)| (timeline, sources)));
        }
        // Sources are late if they are so in any part, as they are then in the whole graph.
        for (times, is_late) in all.iter_mut().zip(self.reduce(&are_late, i64::max)?) {
            if let Some((_, sources)) = times.as_mut().filter(|_| is_late == 0) {
                *sources = None;
            }
        }
        Ok(all)
    }
}

impl Local {
    /// A checked call on these rows.
    pub(super) fn request<'a>(
        &'a self,
        seeds: &'a [Option<&'a Tensor>],
        options: &'a SampleOptions,
    ) -> Result<Request<'a>> {
        self.graph.ensure_entry_per_node_type(seeds.len())?;
        self.graph.ensure_on_cpu("a partitioned graph", seeds.iter().flatten().copied())?;
        let mut request = Request {
            graph: &self.graph,
            added: None,
            seeds,
            name: "seeds",
            options,
            followed: self.followed.clone(),
            relations: Cow::Borrowed(&self.relations),
            timed: Vec::new(),
            checks: Vec::new(),
        };
        request.ensure_excluded()?;
        if let Some(time) = &options.time {
            // Another part may exclude edges where this one does not, so the rows are always sorted.
            (request.timed, request.checks) =
                request.with_timelines(time, true, |at| Ok(self.times[at].clone()))?;
        }
        Ok(request)
    }
}
