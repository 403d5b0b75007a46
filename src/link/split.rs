//! Holding out edges for validation and testing.

use indexmap::IndexMap;
use tch::Tensor;

use super::split_by_time::undated;
use crate::cpu::relabel::Relabeler;
use crate::graph::build::{TypedEdges, TypedNodes};
use crate::graph::relation::Relation;
use crate::graph::{EdgeType, Graph};
use crate::primitives::select::index_select;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::tensor::Array;
use crate::runtime::{id, random};

/// The parts of a split, in order of time.
const TRAIN: u8 = 0;
const VAL: u8 = 1;
const TEST: u8 = 2;

/// How [`Graph::split_edges`] splits.
#[derive(Clone, Debug)]
pub struct SplitOptions {
    pub(crate) shares: [f64; 2],
    pub(crate) edge_type: usize,
    pub(crate) reverse_types: Option<Vec<usize>>,
    pub(crate) seed: Option<u64>,
    pub(crate) time: Option<String>,
}

impl SplitOptions {
    /// Holds out these shares of the linked pairs of edge type 0.
    pub fn new(val: f64, test: f64) -> Self {
        Self { shares: [val, test], edge_type: 0, reverse_types: None, seed: None, time: None }
    }

    /// The type whose edges are split.
    pub fn edge_type(self, edge_type: usize) -> Self {
        Self { edge_type, ..self }
    }

    /// Removes the held-out pairs from only these other edge types. By default they are removed
    /// from every type between the same node types, unless the graph
    /// [knows the reverse](Graph::with_reverse_edge_type).
    pub fn reverse_types(self, edge_types: &[usize]) -> Self {
        Self { reverse_types: Some(edge_types.to_vec()), ..self }
    }

    /// Holds out the latest edges by this attribute, and not random pairs. The shares then count edges,
    /// and no time falls on both sides of a cut. Every other type that has times is cut there too.
    pub fn time(self, attribute: impl Into<String>) -> Self {
        Self { time: Some(attribute.into()), ..self }
    }

    /// Fixes the result, whatever [`set_seed`](crate::set_seed) and torch's generator say.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }
}

/// The result of [`Graph::split_edges`]. Ids ascend, and are those of the whole graph.
#[derive(Debug)]
#[non_exhaustive]
pub struct EdgeSplit {
    /// The graph without the held-out edges and their reverses. In the type that was split, its
    /// edge `i` is edge `train[i]` of the whole graph. It remembers the held-out edges, so that
    /// [`Graph::links`] never draws one as a negative for a held-out target.
    pub graph: Graph,
    /// The ids of the edges to train on.
    pub train: Tensor,
    /// The ids of the edges held out for validation.
    pub val: Tensor,
    /// The ids of the edges held out for testing.
    pub test: Tensor,
}

impl Graph {
    /// Splits one type's edges. Unless that is by time, all the edges between two nodes, in either
    /// direction, fall on the same side.
    ///
    /// ```
    /// use graphbolt::{Graph, GraphOptions, SplitOptions};
    /// use tch::Tensor;
    ///
    /// let (src, dst) = (Tensor::from_slice(&[0, 1, 2, 3]), Tensor::from_slice(&[1, 2, 3, 0]));
    /// let graph = Graph::from_edges(&src, &dst, GraphOptions::new().undirected(true))?;
    /// let split = graph.split_edges(&SplitOptions::new(0.0, 0.25))?;
    /// assert_eq!((split.graph.num_edges(), split.test.numel()), (6, 2));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn split_edges(&self, options: &SplitOptions) -> Result<EdgeSplit> {
        let ([val, test], edge_type) = (options.shares, options.edge_type);
        ensure!(
            val >= 0.0 && test >= 0.0 && val + test <= 1.0,
            "val and test must be 0 or more and add up to at most 1, not {val} and {test}"
        );
        let [same, reverses] = self.hiding_types(edge_type, options.reverse_types.as_deref())?;
        let edges = &self.relations[edge_type];
        let (num_pairs, width) = (edges.num_pairs("split")?, edges.num_destinations);
        let is_square = edges.source == edges.destination;
        let pair_numbers = |src: &Tensor, dst: &Tensor| {
            let (src, dst) = (Array::vector("src", src)?, Array::vector("dst", dst)?);
            let (src, dst) = (src.ids()?, dst.ids()?);
            id::tabulate(src.len(), |at| match (src.get(at), dst.get(at)) {
                (u, v) if is_square && u > v => v * width as i64 + u,
                (u, v) => u * width as i64 + v,
            })
        };

        let ends: Vec<_> =
            self.relations.iter().map(|edges| edges.edges()).collect::<Result<_>>()?;
        let mut groups = pair_numbers(&ends[edge_type].0, &ends[edge_type].1)?;
        let mut pairs = Relabeler::new(Buffer::default(), (0, num_pairs as i64));
        pairs.relabel(&mut groups)?;
        let times = |at: usize| match &options.time {
            Some(name) => self.edge_times(at, name, &ends[at]),
            None => Ok(None),
        };
        // The part of each edge of the split type, and whether each pair has an edge to train on.
        let (mut is_kept, mut cuts) = (memory::filled(pairs.unique().len(), false)?, None);
        let parts = match &options.time {
            Some(name) => {
                self.ensure_time_attribute(name)?;
                let times = times(edge_type)?.ok_or_else(|| undated(name, &edges.name))?;
                let keys = cuts.insert(times.cuts(options.shares)?).keys;
                let part =
                    |key: &i64| keys.iter().flatten().filter(|&cut| key >= cut).count() as u8;
                memory::collect(times.keys.iter().map(part))?
            }
            None => {
                let mut ranks = id::range::<i64>(is_kept.len())?;
                crate::cpu::order::shuffle(random::next_key(options.seed), &mut ranks)?;
                let [val, held] =
                    [val, val + test].map(|share| (share * ranks.len() as f64).round() as i64);
                let ranks = &ranks[..];
                let part = |&group: &i64| match ranks[group as usize] {
                    rank if rank < val => VAL,
                    rank if rank < held => TEST,
                    _ => TRAIN,
                };
                memory::collect(groups.iter().map(part))?
            }
        };
        groups
            .iter()
            .zip(&parts)
            .for_each(|(&group, &part)| is_kept[group as usize] |= part == TRAIN);

        let sides_of = |parts: &[u8]| {
            Ok::<_, Error>([self.ids_in(parts, TRAIN..=TRAIN)?, self.ids_in(parts, VAL..=TEST)?])
        };
        let mut sides: Vec<_> = ends.iter().map(|_| None).collect();
        for (other, (src, dst)) in ends.iter().enumerate().filter(|it| it.0 != edge_type) {
            let parts = if let Some((times, cuts)) = times(other)?.zip(cuts.as_ref()) {
                let cut = times.first_held_out(cuts)?;
                memory::collect(
                    times
                        .keys
                        .iter()
                        .map(|&key| if cut.is_some_and(|cut| key >= cut) { VAL } else { TRAIN }),
                )?
            } else if same.contains(&other) || reverses.contains(&other) {
                let (src, dst) = if reverses.contains(&other) { (dst, src) } else { (src, dst) };
                // A pair that does not occur in the split type is never held out.
                let part = |&group: &i64| {
                    if is_kept.get(group as usize) == Some(&false) { VAL } else { TRAIN }
                };
                memory::collect(pairs.numbers(&pair_numbers(src, dst)?)?.iter().map(part))?
            } else {
                continue;
            };
            sides[other] = Some(sides_of(&parts)?);
        }
        let train = sides[edge_type].insert(sides_of(&parts)?)[0].shallow_clone();
        let (val, test) = (self.ids_in(&parts, VAL..=VAL)?, self.ids_in(&parts, TEST..=TEST)?);
        Ok(EdgeSplit { graph: self.holding_out(ends, &sides)?, train, val, test })
    }

    /// The ids of the edges whose part is among those `wanted`.
    fn ids_in(&self, parts: &[u8], wanted: std::ops::RangeInclusive<u8>) -> Result<Tensor> {
        let ids = (0..).zip(parts).filter(|(_, part)| wanted.contains(part));
        let mut listed = Buffer::<i64>::new(ids.clone().count())?;
        listed.iter_mut().zip(ids).for_each(|(out, (id, _))| *out = id);
        Ok(listed.into_tensor()?.f_to_kind(self.kinds()?.0)?)
    }

    /// The graph with some edges held out. `ends` has every type's `(src, dst)`. For each type that
    /// is split, `sides` has the ids to keep and the ids to hold out.
    fn holding_out(
        &self,
        ends: Vec<(Tensor, Tensor)>,
        sides: &[Option<[Tensor; 2]>],
    ) -> Result<Self> {
        self.apply_writes()?;
        let (mut kept, mut lost) = (IndexMap::new(), IndexMap::new());
        for (at, (names, (src, dst))) in self.edge_types().into_iter().zip(ends).enumerate() {
            let edges = &self.relations[at];
            let all = TypedEdges { src, dst, attributes: edges.attributes_by_id()? };
            let mut held_out: Vec<_> =
                self.held_out_of(edges).map(listed).into_iter().collect::<Result<_>>()?;
            match &sides[at] {
                Some([kept_ids, lost_ids]) => {
                    kept.insert(names.clone(), all.selected(kept_ids)?);
                    if lost_ids.numel() > 0 {
                        held_out.push(all.with_numbers_only().selected(lost_ids)?);
                    }
                }
                None => _ = kept.insert(names.clone(), all),
            }
            lost.extend(TypedEdges::joined(held_out)?.map(|edges| (names, edges)));
        }
        let held_out = if lost.is_empty() { Vec::new() } else { self.relations_of(lost)? };
        let mut relations = self.relations_of(kept)?;
        relations.iter_mut().zip(&self.relations).for_each(|(new, old)| new.role = old.role);
        Ok(Self { relations, held_out, ..self.clone() })
    }

    /// Builds relations from `edges`, on this graph's nodes.
    fn relations_of(&self, edges: IndexMap<EdgeType, TypedEdges>) -> Result<Vec<Relation>> {
        let nodes = self.nodes.iter().map(|nodes| {
            let count = Some(nodes.count as i64);
            (nodes.name.clone(), TypedNodes { count, ..Default::default() })
        });
        Ok(Self::build(edges, nodes.collect(), self.typed, false)?.relations)
    }

    /// The edges of the same type that a split took out.
    pub(crate) fn held_out_of(&self, edges: &Relation) -> Option<&Relation> {
        let ends = (edges.source, edges.destination);
        self.held_out.iter().find(|it| it.name == edges.name && (it.source, it.destination) == ends)
    }
}

fn listed(edges: &Relation) -> Result<TypedEdges> {
    let (src, dst) = edges.edges()?;
    Ok(TypedEdges { src, dst, attributes: edges.attributes_by_id()? })
}

impl TypedEdges {
    fn selected(&self, ids: &Tensor) -> Result<Self> {
        let attributes = self.attributes.iter();
        let attributes = attributes.map(|(name, it)| Ok((name.clone(), index_select(it, ids)?)));
        let (src, dst) = (index_select(&self.src, ids)?, index_select(&self.dst, ids)?);
        Ok(Self { src, dst, attributes: attributes.collect::<Result<_>>()? })
    }

    /// Keeps only the attributes that have one number for each edge, and so could be times.
    fn with_numbers_only(mut self) -> Self {
        self.attributes.retain(|_, values| values.numel() == self.src.numel());
        self
    }

    /// The edges of all `lists`, with the attributes that all have.
    fn joined(lists: Vec<Self>) -> Result<Option<Self>> {
        let join = |all: Self, next: Self| {
            let both = |a: &Tensor, b: &Tensor| Ok(Tensor::f_cat(&[a, b], 0)?);
            let attributes = all.attributes.iter().filter_map(|(name, values)| {
                Some(both(values, next.attributes.get(name)?).map(|values| (name.clone(), values)))
            });
            let attributes = attributes.collect::<Result<_>>()?;
            Ok(Self {
                src: both(&all.src, &next.src)?,
                dst: both(&all.dst, &next.dst)?,
                attributes,
            })
        };
        let mut lists = lists.into_iter();
        lists.next().map(|first| lists.try_fold(first, join)).transpose()
    }
}
