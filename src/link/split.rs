//! Holding out edges for validation and testing.

use indexmap::{IndexMap, IndexSet};
use tch::Tensor;

use super::relations::Inverses;
use super::split_groups::PairGroups;
use crate::graph::build::{TypedEdges, TypedNodes};
use crate::graph::indexes::partners::relation_ids;
use crate::graph::relation::Relation;
use crate::graph::reordering::reordered;
use crate::graph::{EdgeType, Graph};
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::rng::Key;
use crate::runtime::tensor::Shared;
use crate::runtime::{id, random};

/// The parts of a split, in order of time.
pub(super) const TRAIN: u8 = 0;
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
    pub(crate) relation: Option<(String, Option<Shared>)>,
}

impl SplitOptions {
    /// Holds out these shares of the linked pairs of edge type 0.
    pub fn new(val: f64, test: f64) -> Self {
        Self {
            shares: [val, test],
            edge_type: 0,
            reverse_types: None,
            seed: None,
            time: None,
            relation: None,
        }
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

    /// Holds out the latest edges by this attribute, and not random pairs. The shares then count
    /// edges, and no time falls on both sides of a cut. Every other type that has times is cut
    /// there too.
    pub fn time(self, attribute: impl Into<String>) -> Self {
        Self { time: Some(attribute.into()), ..self }
    }

    /// On a plain graph whose edges have their relations in `attribute`: only a triple and its
    /// inverse must fall on one side, and not all the edges between two nodes. `inverses` has each
    /// relation's, or -1.
    pub fn inverse_relations(self, attribute: impl Into<String>, inverses: &Tensor) -> Self {
        Self { relation: Some((attribute.into(), Some(Shared::of(inverses)))), ..self }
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
        let (graph, mut ids) = self.split_edges_by_type(&[options.edge_type], options)?;
        let [train, val, test] = ids.swap_remove(0);
        Ok(EdgeSplit { graph, train, val, test })
    }

    /// Splits several types at once. Returns the graph, and for each type the ids that an
    /// [`EdgeSplit`] has. Types between the same two node types agree on each pair, and all have
    /// the same cuts in time.
    pub fn split_edges_by_type(
        &self,
        edge_types: &[usize],
        options: &SplitOptions,
    ) -> Result<(Self, Vec<[Tensor; 3]>)> {
        let [val, test] = options.shares;
        ensure!(
            val >= 0.0 && test >= 0.0 && val + test <= 1.0,
            "val and test must be 0 or more and add up to at most 1, not {val} and {test}"
        );
        ensure!(!edge_types.is_empty(), "there is no edge type to split");
        let mut between = IndexMap::<_, IndexSet<_>>::new();
        for &at in edge_types {
            let Relation { source, destination, .. } = *self.relation(at)?;
            between
                .entry((source.min(destination), source.max(destination)))
                .or_default()
                .insert(at);
        }
        let ends: Vec<_> =
            self.relations.iter().map(|edges| edges.edges()).collect::<Result<_>>()?;
        // For each type that loses edges, the part of each.
        let mut parts = match &options.time {
            Some(name) => self.parts_by_time((name, options.shares), edge_types, &ends)?,
            None => vec![None; ends.len()],
        };
        let key = random::next_key(if options.time.is_some() { Some(0) } else { options.seed });
        for (nth, split) in (0..).zip(between.values()) {
            let key = if nth == 0 { key } else { key.child(u64::MAX - nth) };
            let others = self.losing_pairs(split, edge_types, options.reverse_types.as_deref())?;
            self.split_pairs((split, &others), &ends, (options, key), &mut parts)?;
        }

        let sides = |parts: &Vec<u8>| {
            Ok([self.ids_in(parts, TRAIN..=TRAIN)?, self.ids_in(parts, VAL..=TEST)?])
        };
        let sides: Vec<_> =
            parts.iter().map(|it| it.as_ref().map(sides).transpose()).collect::<Result<_>>()?;
        let ids = |&at: &usize| {
            let of = |part| self.ids_in(parts[at].as_deref().unwrap_or_default(), part..=part);
            Ok([of(TRAIN)?, of(VAL)?, of(TEST)?])
        };
        Ok((self.holding_out(ends, &sides)?, edge_types.iter().map(ids).collect::<Result<_>>()?))
    }

    /// The types that lose the held-out pairs of `split`, which are some of `all` that are split.
    fn losing_pairs(
        &self,
        split: &IndexSet<usize>,
        all: &[usize],
        given: Option<&[usize]>,
    ) -> Result<IndexSet<usize>> {
        let (ends, mut types) = (self.ends(), IndexSet::new());
        let is_opposite = |a: usize, b: usize| ends.get(b) == Some(&(ends[a].1, ends[a].0));
        for &at in split {
            // One that is the reverse of no type is left in, to be refused.
            let is_own = |&other: &usize| {
                is_opposite(at, other) || !all.iter().any(|&it| is_opposite(it, other))
            };
            let given = given.map(|given| Vec::from_iter(given.iter().copied().filter(is_own)));
            types.extend(self.hiding_types(at, given.as_deref())?.into_iter().flatten());
        }
        Ok(types)
    }

    /// Gives `parts` to the types `split` between two node types, unless their times have, and then
    /// to those `others` that have none.
    fn split_pairs(
        &self,
        (split, others): (&IndexSet<usize>, &IndexSet<usize>),
        ends: &[(Tensor, Tensor)],
        (options, key): (&SplitOptions, Key),
        parts: &mut [Option<Vec<u8>>],
    ) -> Result<()> {
        let mut pairs = PairGroups::new(self, ends, split[0])?;
        let mut groups: Vec<_> = split.iter().map(|&at| pairs.add(at)).collect::<Result<_>>()?;
        let mut count = pairs.len();
        if let Some((name, inverses)) = &options.relation {
            self.ensure_relation_attribute(name)?;
            let relations = self.relations[0].column_by_id(name)?;
            let relations = relation_ids(&format!("edge attribute '{name}'"), &relations, 0)?;
            if let Some(inverses) = inverses {
                count = pairs.divide(&mut groups[0], &relations, &Inverses::new(inverses)?)?;
            }
        }
        let mut ranks = id::range::<i64>(if options.time.is_some() { 0 } else { count })?;
        crate::cpu::order::shuffle(key, &mut ranks)?;
        let ([val, test], ranks) = (options.shares, &ranks[..]);
        let [val, held] = [val, val + test].map(|share| (share * count as f64).round() as i64);
        let drawn = |&group: &i64| match ranks[group as usize] {
            rank if rank < val => VAL,
            rank if rank < held => TEST,
            _ => TRAIN,
        };
        let mut is_kept = memory::filled(count, false)?;
        for (&at, groups) in split.iter().zip(&groups) {
            let own =
                parts[at].take().map_or_else(|| memory::collect(groups.iter().map(drawn)), Ok)?;
            groups
                .iter()
                .zip(&own)
                .for_each(|(&group, &part)| is_kept[group as usize] |= part == TRAIN);
            parts[at] = Some(own);
        }
        // A pair that does not occur in a split type is never held out.
        let part =
            |&group: &i64| if is_kept.get(group as usize) == Some(&false) { VAL } else { TRAIN };
        for &at in others {
            if parts[at].is_none() {
                parts[at] = Some(memory::collect(pairs.find(at)?.iter().map(part))?);
            }
        }
        Ok(())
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
        let attributes = attributes.map(|(name, it)| Ok((name.clone(), reordered(it, ids)?)));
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
