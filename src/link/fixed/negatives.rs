//! The options of PyG's negatives, their checks, and the tensors that the kernel reads.

use tch::{Kind, Tensor};

use super::draw::{End, Pairs};
use super::inclusive::checked;
use super::known;
use crate::graph::indexes::time_keys::known_by;
use crate::graph::relation::Relation;
use crate::graph::{Graph, NodeSet, typed};
use crate::link::negatives::cpu::{KnownArrays, LinkedArrays};
use crate::link::negatives::{Existing, RuledOut};
use crate::runtime::error::{Result, ensure};
use crate::runtime::id;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{Array, matrix_shape};
use crate::runtime::{parallel, random};

/// Draws negatives as PyG does, but only from the pairs that are not edges. It runs on the CPU.
///
/// Each end is drawn on its own, uniformly or by weight, and self-loops can come out. With times, a
/// negative's nodes exist by its target's time, and only the edges up to and including that time
/// rule it out. A batch has a fixed shape, so there is always a draw:
///
/// - Weights that allow only edges, or only later nodes, are ignored.
/// - If every possible pair is an edge, the draw is an edge.
/// - If no node exists yet, the draw is the earliest node of positive weight.
///
/// ```
/// use graphbolt::{FixedLinks, FixedNegatives, Graph, GraphOptions, SampleOptions};
///
/// let ids = |values: &[i64]| tch::Tensor::from_slice(values);
/// let graph = Graph::from_edges(&ids(&[0, 0]), &ids(&[0, 1]), GraphOptions::new().num_nodes(4))?;
/// let (src, dst) = (ids(&[0]), ids(&[2]));
/// let triplets = FixedNegatives::new(&graph, (0, 0), Some(0))?.triplet(true);
/// let targets = triplets.index_targets((&src, &dst), None, true)?;
/// let (_, negatives) = triplets.known(targets.as_ref()).draw(&src, None, 2, Some(7))?;
/// assert_eq!(negatives, ids(&[3, 3]));
///
/// let links = FixedLinks::new((&src, &dst), (None, Some(&negatives)), true, false)?;
/// let batch = graph.sample_subgraph(&links.seeds[0], &[5], &SampleOptions::new())?;
/// assert_eq!((batch.nodes, links.dst_index), (ids(&[0, 2, 3]), ids(&[1, 2, 2])));
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct FixedNegatives<'a> {
    graph: &'a Graph,
    pub(super) ends: [&'a NodeSet; 2],
    pub(super) edges: Option<&'a Relation>,
    triplet: bool,
    time: Option<&'a str>,
    known: Option<&'a Graph>,
    tables: [Option<&'a Tensor>; 2],
    num_trials: usize,
}

impl<'a> FixedNegatives<'a> {
    /// For targets between two node types. The edges of `edge_type` are ruled out; it is `None` for
    /// targets of a type that the graph lacks. In a plain graph, all three types are 0.
    pub fn new(graph: &'a Graph, ends: (usize, usize), edge_type: Option<usize>) -> Result<Self> {
        let edges = edge_type.map(|at| graph.relation(at)).transpose()?;
        ensure!(
            edges.is_none_or(|edges| (edges.source, edges.destination) == ends),
            "the edge type does not run from node type {} to node type {}",
            ends.0 as i64,
            ends.1 as i64
        );
        Ok(Self {
            graph,
            ends: [typed(&graph.nodes, ends.0, "node")?, typed(&graph.nodes, ends.1, "node")?],
            edges,
            triplet: false,
            time: None,
            known: None,
            tables: [None; 2],
            num_trials: crate::cpu::corrupt::MOST_TRIALS,
        })
    }

    /// Whether a negative keeps its target's source. By default both ends are drawn.
    pub fn triplet(self, triplet: bool) -> Self {
        Self { triplet, ..self }
    }

    /// Names the attribute that dates the graph's nodes or edges.
    pub fn time(self, time: Option<&'a str>) -> Self {
        Self { time, ..self }
    }

    /// More pairs to rule out, from [`Self::index_targets`].
    pub fn known(self, known: Option<&'a Graph>) -> Self {
        Self { known, ..self }
    }

    /// Draws the sources and the destinations by weight. Each table is from
    /// [`Graph::weight_table`].
    pub fn weight_tables(self, src: Option<&'a Tensor>, dst: Option<&'a Tensor>) -> Self {
        Self { tables: [src, dst], ..self }
    }

    /// The most times that an edge is drawn again before the free pairs are listed instead. This
    /// changes the speed and not the distribution.
    pub fn num_trials(self, num_trials: usize) -> Self {
        Self { num_trials, ..self }
    }

    /// The int64 sources and destinations of `count` negatives, for targets with the sources `src`.
    /// Negative `i` belongs to target `i % src.len()`.
    pub fn draw(
        &self,
        src: &Tensor,
        times: Option<&Tensor>,
        count: usize,
        seed: Option<u64>,
    ) -> Result<(Tensor, Tensor)> {
        self.ensure_nodes(src, None)?;
        ensure!(
            count == 0 || (src.numel() > 0 && self.ends[1].count > 0),
            "negatives need at least one target and one destination node"
        );
        let key = random::next_key(seed);
        let drawn = self.with_pairs(src, times, |pairs| pairs.draw(count, self.num_trials, key))?;
        let end = |end: usize| id::tabulate(count, |at| drawn[at][end] as i64)?.into_tensor();
        Ok((end(0)?, end(1)?))
    }

    /// For pairs that were drawn in some other way: whether no edge and no known pair joins
    /// `src[i]` to `dst[i]` by `times[i]`.
    pub fn are_free(
        &self,
        (src, dst): (&Tensor, &Tensor),
        times: Option<&Tensor>,
    ) -> Result<Tensor> {
        self.ensure_nodes(src, Some(dst))?;
        let dst = Array::vector("dst", dst)?;
        let (dst, mut free) = (dst.ids()?, Buffer::<u8>::new(dst.len())?);
        self.with_pairs(src, times, |pairs| {
            parallel::for_each(free.chunks_mut(1024).enumerate(), |(task, free)| {
                for (at, free) in (task * 1024..).zip(free) {
                    let pair = [pairs.sources.get(at) as usize, dst.get(at) as usize];
                    *free = pairs.is_free(at, pair)?.into();
                }
                Ok(())
            })
        })?;
        free.into_shaped(Kind::Bool, &[dst.len() as i64])
    }

    pub(super) fn ensure_nodes(&self, src: &Tensor, dst: Option<&Tensor>) -> Result<()> {
        let src = Array::vector("src", src)?;
        src.ids()?.ensure_below("src", self.ends[0].count, "nodes")?;
        let Some(dst) = dst else { return Ok(()) };
        let dst = Array::vector("dst", dst)?;
        dst.ensure_len(src.len(), "sources in src")?;
        dst.ids()?.ensure_below("dst", self.ends[1].count, "nodes")
    }

    /// Calls `work` with the kernel's view of the targets.
    fn with_pairs<T>(
        &self,
        src: &Tensor,
        times: Option<&Tensor>,
        work: impl FnOnce(&Pairs<'_>) -> Result<T>,
    ) -> Result<T> {
        let src = Array::vector("src", src)?;
        ensure!(self.time.is_some() == times.is_some(), "give time and times together");
        let time = self.time.zip(times);
        if let Some((name, times)) = time {
            self.graph.ensure_time_attribute(name)?;
            checked("times", times)?;
            Array::strided("times", times)?.ensure_len(src.len(), "targets")?;
        }

        let mut lists = Vec::new();
        if let Some(edges) = self.edges {
            lists.push(RuledOut::new(edges, &self.graph.relations, time)?);
        }
        if let Some(known) = self.known {
            let edges = &known.relations[0];
            ensure!(
                [edges.num_sources, edges.num_destinations] == self.ends.map(|nodes| nodes.count),
                "the known pairs are not between the nodes of the targets' types"
            );
            lists.push(RuledOut::new(edges, &[], times.map(|it| (known::TIME, it)))?);
        }
        let arrays = lists.iter().map(RuledOut::arrays).collect::<Result<Vec<_>>>()?;
        let edges = arrays.iter().map(LinkedArrays::slices).collect::<Result<Vec<_>>>()?;

        let mut source_keys = None;
        if let Some((name, times)) = time.filter(|_| self.triplet && self.edges.is_some())
            && let Some(sources) = self.ends[0].times(name)?
        {
            source_keys = Some((sources.keys.clone(), known_by(sources.kind, times)?));
        }
        let source_times = KnownArrays::new(source_keys.as_ref().map(|(keys, by)| (&**keys, by)))?;

        let sources = Existing::new(self.ends[0], time.filter(|_| !self.triplet))?;
        let destinations = Existing::new(self.ends[1], time)?;
        let (sources, destinations) = (sources.arrays()?, destinations.arrays()?);
        let tables = [self.table(0, "src_table")?, self.table(1, "dst_table")?];
        work(&Pairs {
            sources: src.ids()?,
            src: (!self.triplet).then_some(End::new(sources.slices()?, values(&tables[0]))),
            dst: End::new(destinations.slices()?, values(&tables[1])),
            edges: &edges,
            source_times: source_times.slices()?,
        })
    }

    fn table(&self, end: usize, name: &'a str) -> Result<Option<Array<'a>>> {
        let Some(table) = self.tables[end] else { return Ok(None) };
        let (count, array) = (self.ends[end].count, Array::new(name, table)?);
        ensure!(
            matrix_shape(name, table)? == (2, count) && array.kind() == Some(Kind::Double),
            "{name} must come from weight_table, for a type of {count} nodes"
        );
        Ok(Some(array))
    }
}

fn values<'a>(table: &'a Option<Array<'_>>) -> Option<&'a [f64]> {
    table.as_ref().map(Array::slice)
}
