//! Which edges must fall on the same side of a random split: a *group*.

use tch::Tensor;

use super::relations::Inverses;
use crate::cpu::relabel::Relabeler;
use crate::graph::Graph;
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::Array;

/// Numbers the pairs of nodes between two node types, whichever way their edges run.
pub(super) struct PairGroups<'a> {
    graph: &'a Graph,
    /// Each edge type's `(src, dst)`.
    ends: &'a [(Tensor, Tensor)],
    /// The edge type whose direction the pairs are taken in.
    first: usize,
    pairs: Relabeler<i64>,
}

impl<'a> PairGroups<'a> {
    pub(super) fn new(
        graph: &'a Graph,
        ends: &'a [(Tensor, Tensor)],
        first: usize,
    ) -> Result<Self> {
        let count = graph.relations[first].num_pairs("split")?;
        Ok(Self { graph, ends, first, pairs: Relabeler::new(Buffer::default(), (0, count as i64)) })
    }

    pub(super) fn len(&self) -> usize {
        self.pairs.unique().len()
    }

    /// The group of each edge of a type that is split.
    pub(super) fn add(&mut self, edge_type: usize) -> Result<Buffer<i64>> {
        let mut groups = self.pair_numbers(edge_type)?;
        self.pairs.relabel(&mut groups).map(|()| groups)
    }

    /// The group of each edge of another type, or a number past them all if its pair is in none.
    pub(super) fn find(&mut self, edge_type: usize) -> Result<Buffer<i64>> {
        self.pairs.numbers(&self.pair_numbers(edge_type)?)
    }

    fn pair_numbers(&self, edge_type: usize) -> Result<Buffer<i64>> {
        let (first, (src, dst)) = (&self.graph.relations[self.first], &self.ends[edge_type]);
        let (src, dst) = (Array::vector("src", src)?, Array::vector("dst", dst)?);
        let (src, dst, width) = (src.ids()?, dst.ids()?, first.num_destinations as i64);
        let (is_square, is_turned) = (
            first.source == first.destination,
            self.graph.relations[edge_type].source != first.source,
        );
        id::tabulate(src.len(), |at| match (src.get(at), dst.get(at)) {
            (u, v) if is_turned || (is_square && u > v) => v * width + u,
            (u, v) => u * width + v,
        })
    }

    /// Divides the `groups` of a plain graph's edges, so that each has one triple and its inverse.
    /// Returns their number.
    pub(super) fn divide(
        &self,
        groups: &mut [i64],
        relations: &[i64],
        inverses: &Inverses,
    ) -> Result<usize> {
        let (src, dst) =
            (Array::vector("src", &self.ends[0].0)?, Array::vector("dst", &self.ends[0].1)?);
        let (src, dst, mut pace) = (src.ids()?, dst.ids()?, Pace::default());
        i32::ensure_holds(self.len(), "pairs of nodes")?;
        for (at, (group, &relation)) in groups.iter_mut().zip(relations).enumerate() {
            pace.advance(1)?;
            // The relation as it is read from the lower node. One with no inverse gets a number of
            // its own.
            let turned =
                Some(inverses.of(relation)?).filter(|&it| it >= 0).unwrap_or(relation | 1 << 31);
            let code = match src.get(at).cmp(&dst.get(at)) {
                std::cmp::Ordering::Less => relation,
                std::cmp::Ordering::Equal => relation.min(turned),
                std::cmp::Ordering::Greater => turned,
            };
            *group = *group << 32 | code;
        }
        let mut triples = Relabeler::new(Buffer::default(), (0, (self.len() as i64) << 32));
        triples.relabel(groups).map(|()| triples.unique().len())
    }
}
