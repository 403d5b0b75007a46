//! Holding out edges for validation and testing.

use indexmap::IndexMap;
use tch::Tensor;

use super::{Graph, TypedEdges, TypedNodes};
use crate::cpu::id;
use crate::cpu::relabel::Relabeler;
use crate::error::ensure;
use crate::memory::Buffer;
use crate::select::index_select;
use crate::tensor::Array;
use crate::{Result, random, state};

/// How [`Graph::split_edges`] splits.
#[derive(Clone, Debug)]
pub struct SplitOptions {
    pub(crate) shares: [f64; 2],
    pub(crate) edge_type: usize,
    pub(crate) reverse_types: Option<Vec<usize>>,
    pub(crate) seed: Option<u64>,
}

impl SplitOptions {
    /// Holds out these shares of the linked pairs of edge type 0.
    pub fn new(val: f64, test: f64) -> Self {
        Self { shares: [val, test], edge_type: 0, reverse_types: None, seed: None }
    }

    /// The type whose edges are split.
    pub fn edge_type(self, edge_type: usize) -> Self {
        Self { edge_type, ..self }
    }

    /// The only other edge types that lose the pairs. By default, all between the same node types do.
    pub fn reverse_types(self, edge_types: &[usize]) -> Self {
        Self { reverse_types: Some(edge_types.to_vec()), ..self }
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
    /// The graph without the held-out edges and their reverses. Its edge `i` of the type that was
    /// split is edge `train[i]`.
    pub graph: Graph,
    /// The ids of the edges to train on.
    pub train: Tensor,
    /// The ids of the edges held out for validation.
    pub val: Tensor,
    /// The ids of the edges held out for testing.
    pub test: Tensor,
}

impl Graph {
    /// Splits one type's edges at random. All the edges between two nodes, in either direction,
    /// fall on the same side.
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
        let mut ranks = id::range::<i64>(pairs.unique().len())?;
        random::next_key(options.seed).shuffle(&mut ranks);
        let [val, held] =
            [val, val + test].map(|share| (share * ranks.len() as f64).round() as i64);
        // A pair that the type does not have is not held out.
        let ranks = &ranks[..];
        let select = |groups: &[i64], wanted: std::ops::Range<i64>| {
            let rank = |group: i64| ranks.get(group as usize).copied().unwrap_or(held);
            let ids = (0..).zip(groups).filter(|&(_, &group)| wanted.contains(&rank(group)));
            let mut listed = Buffer::<i64>::new(ids.clone().count())?;
            listed.iter_mut().zip(ids).for_each(|(out, (id, _))| *out = id);
            Ok::<_, crate::Error>(listed.into_tensor()?.f_to_kind(self.kinds()?.0)?)
        };

        let train = select(&groups, held..i64::MAX)?;
        let mut kept: Vec<_> = ends.iter().map(|_| None).collect();
        let others = same.into_iter().map(|at| (at, (&ends[at].0, &ends[at].1)));
        let others = others.chain(reverses.into_iter().map(|at| (at, (&ends[at].1, &ends[at].0))));
        for (other, (src, dst)) in others.filter(|other| other.0 != edge_type) {
            let groups = pairs.numbers(&pair_numbers(src, dst)?)?;
            kept[other] = Some(select(&groups, held..i64::MAX)?);
        }
        kept[edge_type] = Some(train.shallow_clone());
        let graph = self.keeping(ends, &kept)?;
        Ok(EdgeSplit {
            graph,
            train,
            val: select(&groups, 0..val)?,
            test: select(&groups, val..held)?,
        })
    }

    /// The graph with only the `kept` ids of each type's `ends`, or with all where none are listed.
    fn keeping(&self, ends: Vec<(Tensor, Tensor)>, kept: &[Option<Tensor>]) -> Result<Self> {
        let mut edges = IndexMap::new();
        for (at, (names, (src, dst))) in self.edge_types().into_iter().zip(ends).enumerate() {
            let keep = |values: Tensor| match &kept[at] {
                Some(ids) => index_select(&values, ids),
                None => Ok(values),
            };
            let attributes = self.edge_attributes(at)?.into_iter();
            let attributes = attributes.map(|(name, values)| Ok((name, keep(values)?)));
            let attributes = attributes.collect::<Result<_>>()?;
            edges.insert(names, TypedEdges { src: keep(src)?, dst: keep(dst)?, attributes });
        }
        let nodes = self.nodes.iter().map(|nodes| {
            let attributes = state::handles(&nodes.attributes);
            (nodes.name.clone(), TypedNodes { count: Some(nodes.count as i64), attributes })
        });
        let graph = Self::build(edges, nodes.collect(), self.typed, false)?;
        Ok(Self { nodes: self.nodes.clone(), ..graph })
    }
}
