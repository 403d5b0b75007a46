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
    gaps: Vec<Gap>,
}

struct Gap {
    destination: usize,
    /// Positions in the list of sources.
    columns: Range<usize>,
    /// The weight of the pairs in this gap and in all earlier ones.
    total: f64,
}

impl Gaps {
    /// The pairs of positive weight that are free for `target`.
    pub(super) fn new(pairs: &Pairs<'_>, target: usize) -> Result<Self> {
        let (mut sources, mut pace) = (Vec::new(), Pace::default());
        let own = pairs.src.is_none().then(|| (pairs.sources.get(target) as usize, 1.0_f64));
        for (node, weight) in pairs.src.into_iter().flat_map(|end| end.listed(target)).chain(own) {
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

        let (mut gaps, mut crossed, mut total) = (Vec::new(), Vec::new(), 0.0);
        for (destination, weight) in pairs.dst.listed(target) {
            crossed.clear();
            if let Some((source, _)) = own {
                crossed.extend((!pairs.is_free(target, [source, destination])?).then_some(0));
            } else {
                for edges in pairs.edges_for(target) {
                    let row = edges.linked.row(target, destination)?;
                    pace.advance(row.len())?;
                    memory::reserve(&mut crossed, row.len())?;
                    let nodes = row.range().map(|at| edges.linked.indices.get(at) as usize);
                    crossed.extend(nodes.filter_map(|node| *columns.get(node)?));
                }
                sort(&mut crossed)?;
            }
            pace.advance(1)?;
            let mut start = 0;
            for &end in crossed.iter().chain([&width]) {
                let mass = if start < end { weight * (totals[end] - totals[start]) } else { 0.0 };
                if mass > 0.0 {
                    total += mass;
                    memory::push(&mut gaps, Gap { destination, columns: start..end, total })?;
                }
                start = end + 1;
            }
        }
        Ok(Self { sources, totals, gaps })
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
