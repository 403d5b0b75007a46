//! A list of the pairs that are not edges, for graphs too full for rejection to work.
//!
//! Lay out the possible sources once for each destination, and cross out those that have an edge to
//! it. What is left is a list of gaps, no longer than the edges and the destinations together. A
//! draw picks a gap by its total weight, and then a source within it.

use std::ops::Range;

use super::draw::{Pair, Pairs};
use crate::cpu::order::sort;
use crate::runtime::error::Result;
use crate::runtime::memory;
use crate::runtime::parallel::Pace;
use crate::runtime::rng::Rng;

pub(super) struct Gaps {
    /// The bits of each source's weight, and its id. The lightest come first, so that no weight is
    /// lost to rounding in the sum of those before it.
    sources: Vec<(u64, usize)>,
    /// The total weight before each of `sources`, and then that of all.
    totals: Vec<f64>,
    /// Each node's position in `sources`. It is empty for triplets, which have one source.
    columns: Vec<Option<usize>>,
    gaps: Vec<Gap>,
    /// How many of the destinations, in order of time, have been laid out.
    reach: usize,
}

struct Gap {
    destination: usize,
    /// The destination's weight.
    weight: f64,
    /// Positions in the list of sources.
    columns: Range<usize>,
    /// The weight of the pairs in this gap and in all earlier ones.
    total: f64,
}

impl Gaps {
    /// An empty list, for the sources of `target`.
    pub(super) fn new(pairs: &Pairs<'_>, target: usize) -> Result<Self> {
        let (mut sources, mut pace) = (Vec::new(), Pace::default());
        let own = pairs.src.is_none().then(|| (pairs.sources.get(target) as usize, 1.0_f64));
        let drawn = pairs.src.into_iter().flat_map(|end| end.listed(0..end.reach(target)));
        for (node, weight) in drawn.chain(own) {
            pace.advance(1)?;
            memory::push(&mut sources, (weight.to_bits(), node))?;
        }
        sort(&mut sources)?;
        let (mut totals, mut total, width) = (vec![0.0], 0.0, sources.len());
        memory::extend(&mut totals, 0..width, |at| {
            total += f64::from_bits(sources[at].0);
            total
        })?;
        let mut columns = memory::filled(pairs.src.map_or(0, |end| end.nodes.count), None)?;
        for (column, &(_, node)) in sources.iter().enumerate().filter(|_| own.is_none()) {
            pace.advance(1)?;
            columns[node] = Some(column);
        }
        Ok(Self { sources, totals, columns, gaps: Vec::new(), reach: 0 })
    }

    /// Adds the free pairs of positive weight for the destinations of `target` that the list lacks.
    pub(super) fn extend(&mut self, pairs: &Pairs<'_>, target: usize) -> Result<()> {
        let reach = pairs.dst.reach(target);
        if reach < self.reach {
            self.clear();
        }
        let (mut crossed, mut pace) = (Vec::new(), Pace::default());
        for (destination, weight) in pairs.dst.listed(self.reach..reach) {
            crossed.clear();
            if pairs.src.is_none() {
                let is_free = pairs.is_free(target, [self.sources[0].1, destination])?;
                crossed.extend((!is_free).then_some(0));
            } else {
                for edges in pairs.edges_for(target) {
                    let row = edges.row(target, destination)?;
                    pace.advance(row.len())?;
                    memory::reserve(&mut crossed, row.len())?;
                    let nodes = row.range().map(|at| edges.indices.get(at) as usize);
                    crossed.extend(nodes.filter_map(|node| *self.columns.get(node)?));
                }
                sort(&mut crossed)?;
            }
            pace.advance(1)?;
            let mut start = 0;
            for &end in crossed.iter().chain([&self.sources.len()]) {
                self.push(destination, weight, start..end)?;
                start = end + 1;
            }
        }
        self.reach = reach;
        Ok(())
    }

    /// Crosses out the pairs that have become edges by the time of `target`.
    pub(super) fn refresh(&mut self, pairs: &Pairs<'_>, target: usize) -> Result<()> {
        if pairs.src.is_some() {
            self.clear();
            return self.extend(pairs, target);
        }
        // With one source a gap is one pair, so only the listed pairs need to be checked.
        let mut pace = Pace::default();
        for Gap { destination, weight, columns, .. } in std::mem::take(&mut self.gaps) {
            pace.advance(1)?;
            if pairs.is_free(target, [self.sources[0].1, destination])? {
                self.push(destination, weight, columns)?;
            }
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.gaps.clear();
        self.reach = 0;
    }

    /// Appends a gap, unless it weighs nothing.
    fn push(&mut self, destination: usize, weight: f64, columns: Range<usize>) -> Result<()> {
        let Range { start, end } = columns;
        let mass = if start < end { weight * (self.totals[end] - self.totals[start]) } else { 0.0 };
        if mass > 0.0 {
            let total = self.gaps.last().map_or(0.0, |gap| gap.total) + mass;
            memory::push(&mut self.gaps, Gap { destination, weight, columns, total })?;
        }
        Ok(())
    }

    /// One pair by weight, or `None` if there is none.
    pub(super) fn draw(&self, rng: &mut Rng) -> Option<Pair> {
        let (last, earlier) = self.gaps.split_last()?;
        let point = rng.unit() * last.total;
        let gap = &self.gaps[earlier.partition_point(|gap| gap.total <= point)];
        let Range { start, end } = gap.columns;
        let point = self.totals[start] + rng.unit() * (self.totals[end] - self.totals[start]);
        let column = start + self.totals[start + 1..end].partition_point(|&total| total <= point);
        Some([self.sources[column].1, gap.destination])
    }
}
