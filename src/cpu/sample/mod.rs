//! Neighbour sampling within one row: splits it into groups, and hands each to the algorithm
//! that the options call for.

mod filtered;
mod hubs;
mod labor;
#[cfg(target_arch = "x86_64")]
mod labor_avx2;
mod scale;
mod uniform;
mod weighted;
mod wheel;

pub(crate) use hubs::HubWeights;
pub(super) use uniform::Bits;
pub(crate) use weighted::ensure_weights;

use super::column::Column;
use super::csr::Span;
use super::excluded::RowExclusions;
use super::order;
use super::period::Period;
use super::rows::{Picker, Picks, Row};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id::{Ids, with_ids};
use crate::runtime::memory;
use crate::runtime::parallel::{Pace, carve};
use crate::runtime::rng::{Key, Rng};
use crate::runtime::simd::{prefetch_run, vectorized};

/// The fanout that takes each eligible edge once.
pub(crate) const ALL: usize = usize::MAX;

/// A thread's working space, which grows to fit the longest row it meets.
#[derive(Default)]
pub(crate) struct Scratch {
    taken: uniform::Bits,
    weights: Vec<f64>,
    sums: Vec<f64>,
    runs: Vec<wheel::Run>,
    edges: Vec<usize>,
    hashes: Vec<i64>,
    #[cfg(target_arch = "x86_64")]
    candidates: labor_avx2::Candidates,
    scores: Vec<weighted::Score>,
    pub(super) ranks: Vec<i128>,
}

/// Admits only what is strictly earlier than a column's time.
pub(crate) struct TimeFilter<'a> {
    pub(crate) columns: &'a [i64],
    /// With the number of nodes.
    pub(crate) nodes: Option<(Column<'a>, usize)>,
    pub(crate) edges: Option<Column<'a>>,
}

/// One call's options and the arrays that they refer to, each with a value for every edge.
pub(crate) struct Sampler<'a> {
    /// One for all edges, or one for each edge type. The latter needs `types`.
    pub(crate) fanouts: &'a [usize],
    pub(crate) replace: bool,
    pub(crate) labor: bool,
    pub(crate) key: Key,
    pub(crate) sources: Ids<'a>,
    pub(crate) types: Option<Column<'a>>,
    pub(crate) weights: Option<Column<'a>>,
    /// Saves reading the long rows of `weights`, and changes no result.
    pub(crate) hubs: Option<&'a HubWeights>,
    /// Tests each edge's time, so the rows can be in any order. Rows that are sorted by time use
    /// the faster `period`, and need this as well only for their sources' times.
    pub(crate) time: Option<TimeFilter<'a>>,
    pub(crate) period: Option<Period<'a>>,
    pub(crate) excluded: Option<RowExclusions<'a>>,
    /// The random stream that each listed row draws from. By default it is the row's position.
    pub(crate) places: Option<Ids<'a>>,
}

/// Edges that are sampled together: a row, or its edges of one type. Never empty.
#[derive(Clone, Copy)]
struct Group {
    column: usize,
    stream: u64,
    span: Span,
    /// Positive.
    fanout: usize,
    key: Key,
}

impl Group {
    #[inline(always)]
    fn rng(&self) -> Rng {
        self.key.stream(self.stream)
    }
}

/// Fills `out` with the draws that a [`Sampler`] with this stream makes from `span`.
#[inline(always)]
pub(super) fn draw_uniformly(
    span: Span,
    rng: Rng,
    replace: bool,
    scratch: &mut Scratch,
    out: &mut [usize],
) -> Result<()> {
    match replace {
        true => uniform::repeated(span, rng, out, |_| ()),
        false => uniform::distinct(span, rng, &mut scratch.taken, out, |_| ()),
    }
}

/// Appends `count` places, and returns them.
#[inline(always)]
fn grow(out: &mut Vec<usize>, count: usize) -> Result<&mut [usize]> {
    let before = out.len();
    memory::resize(out, before + count, 0)?;
    Ok(&mut out[before..])
}

impl Picker for Sampler<'_> {
    fn narrow(&self, first: usize, rows: &mut [Row]) -> Result<()> {
        match (self.period, &self.time) {
            (None, _) => {}
            (Some(period), None) => period.narrow(first, rows, self.excluded),
            (Some(period), Some(_)) => {
                Period { latest: ALL, ..period }.narrow(first, rows, None);
                let mut pace = Pace::default();
                for (column, row) in (first..).zip(rows) {
                    pace.advance(row.span.len())?;
                    row.span = self.last_eligible(column, row.span, period.latest);
                }
            }
        }
        Ok(())
    }

    fn count(&self, column: usize, span: Span) -> Result<usize> {
        let mut total = 0_usize;
        self.for_each_group(column, span, |group| {
            let count = if self.replace && group.fanout != ALL {
                self.count_eligible(group, 1)? * group.fanout
            } else {
                self.count_eligible(group, group.fanout)?
            };
            total = total.saturating_add(count);
            Ok(())
        })?;
        Ok(total)
    }

    fn pick(
        &self,
        column: usize,
        span: Span,
        scratch: &mut Scratch,
        out: &mut Picks<'_>,
    ) -> Result<()> {
        let before = out.positions.len();
        self.for_each_group(
            column,
            span,
            #[inline(always)]
            |group| match (&self.weights, &self.time, self.excluded(group)) {
                (None, None, []) => self.pick_plain(group, scratch, out),
                (_, None, []) if self.has_no_zeros() && self.takes_all(group, group.span.len()) => {
                    memory::extend(out.positions, group.span.range(), |edge| edge)
                }
                (None, None, excluded) if !self.labor => {
                    self.pick_around(excluded, group, scratch, out.positions)
                }
                _ => self.pick_filtered(group, scratch, out.positions),
            },
        )?;
        if self.types.is_some() && self.fanouts.len() == 1 {
            order::sort(&mut out.positions[before..])?; // So that the types ascend.
        }
        Ok(())
    }

    /// Uniform draws without replacement, in a loop that tests no options.
    fn pick_many(
        &self,
        first: usize,
        rows: &[Row],
        scratch: &mut Scratch,
        out: &mut Picks<'_>,
    ) -> Result<bool> {
        let is_plain = !self.labor && self.weights.is_none() && self.types.is_none();
        if !is_plain || self.limit().is_none() {
            return Ok(false);
        }
        let arrays = out.arrays;
        let mut left = grow(out.positions, rows.iter().map(|row| row.count).sum())?;
        vectorized(
            #[inline(always)]
            || {
                for (column, &Row { span, count }) in (first..).zip(rows) {
                    let out = carve(&mut left, count);
                    if count < span.len() {
                        let rng = self.key.stream(self.stream(column));
                        let drawn = |edge| arrays.prefetch(edge);
                        uniform::distinct(span, rng, &mut scratch.taken, out, drawn)?;
                        continue;
                    }
                    for (out, edge) in out.iter_mut().zip(span.range()) {
                        *out = edge;
                        arrays.prefetch(edge);
                    }
                }
                Ok(true)
            },
        )
    }

    fn prefetch(&self, span: Span, lines: usize) {
        if let Some(weights) = &self.weights {
            weights.prefetch(span, lines);
        }
        if let (Some(types), [_, _, ..]) = (&self.types, self.fanouts) {
            types.prefetch(span, lines);
        }
        let time = self.time.as_ref();
        if let Some(TimeFilter { edges: Some(times), .. }) = time {
            times.prefetch(span, lines);
        }
        if self.labor || time.is_some_and(|time| time.nodes.is_some()) {
            let sources = self.sources;
            with_ids!(|sources| prefetch_run(sources, span.start, span.len(), lines));
        }
    }

    fn checks_rows(&self) -> bool {
        self.weights.is_some()
    }

    fn limit(&self) -> Option<usize> {
        match (self.fanouts, &self.time, self.excluded) {
            (&[fanout], None, None) if self.has_no_zeros() && (!self.replace || fanout == ALL) => {
                Some(fanout)
            }
            _ => None,
        }
    }
}

impl<'a> Sampler<'a> {
    /// Draws uniformly from all edges, without replacement.
    pub(crate) fn uniform(sources: Ids<'a>, fanouts: &'a [usize], key: Key) -> Self {
        Self {
            fanouts,
            replace: false,
            labor: false,
            key,
            sources,
            types: None,
            weights: None,
            hubs: None,
            time: None,
            period: None,
            excluded: None,
            places: None,
        }
    }

    #[inline(always)]
    fn has_no_zeros(&self) -> bool {
        self.weights.is_none() || self.hubs.is_some_and(|hubs| hubs.are_all_positive)
    }

    #[inline(always)]
    fn stream(&self, column: usize) -> u64 {
        self.places.map_or(column as u64, |places| places.get(column) as u64)
    }

    #[inline(always)]
    fn for_each_group(
        &self,
        column: usize,
        row: Span,
        mut visit: impl FnMut(Group) -> Result<()>,
    ) -> Result<()> {
        let stream = self.stream(column);
        let (Some(types), [_, _, ..]) = (&self.types, self.fanouts) else {
            let group = Group { column, stream, span: row, fanout: self.fanouts[0], key: self.key };
            return if group.fanout > 0 && row.len() > 0 { visit(group) } else { Ok(()) };
        };
        let (mut start, mut previous) = (row.start, i64::MIN);
        while start < row.end {
            let edge_type = types.floor(start);
            ensure!(
                edge_type > previous,
                "type_per_edge[{start}] = {edge_type} follows {previous}, but types must not \
                 decrease within a node's edges"
            );
            let fanout = *self.fanouts.get(edge_type as usize).ok_or_else(|| {
                let count = self.fanouts.len();
                error!(
                    "type_per_edge[{start}] = {edge_type} has no fanout: {count} fanouts were given"
                )
            })?;
            let span = Span { start, end: types.run_end(Span { start, end: row.end }) };
            if fanout > 0 {
                visit(Group {
                    column,
                    stream,
                    span,
                    fanout,
                    key: self.key.child(edge_type as u64),
                })?;
            }
            (start, previous) = (span.end, edge_type);
        }
        Ok(())
    }

    #[inline(always)]
    fn excluded(&self, group: Group) -> &[usize] {
        self.excluded.map_or(&[], |excluded| excluded.within(group.column, group.span))
    }

    /// Whether a group with so many eligible edges yields each of them once.
    #[inline(always)]
    fn takes_all(&self, group: Group, eligible: usize) -> bool {
        eligible == 0 || group.fanout == ALL || (!self.replace && eligible <= group.fanout)
    }

    /// Every edge is eligible, and they weigh the same.
    #[inline(always)]
    fn pick_plain(&self, group: Group, scratch: &mut Scratch, out: &mut Picks<'_>) -> Result<()> {
        let Group { span, fanout, .. } = group;
        let (sources, key, arrays) = (self.sources, self.key, out.arrays);
        if self.takes_all(group, span.len()) {
            memory::extend(out.positions, span.range(), |edge| edge)?;
        } else if !self.labor {
            self.pick_uniform(group, scratch, out.positions, |edge| arrays.prefetch(edge))?;
            if self.fanouts.len() == 1 {
                out.prefetched = out.positions.len();
            }
        } else if self.replace {
            let edges = span.range().map(|edge| (edge, sources.get(edge), 0.0));
            labor::lowest_tickets(edges, fanout, key, &mut scratch.scores, out.positions)?;
        } else {
            with_ids!(|sources| labor::lowest_hashes(
                sources,
                span,
                fanout,
                key,
                scratch,
                out.positions
            ))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn pick_uniform(
        &self,
        group: Group,
        scratch: &mut Scratch,
        out: &mut Vec<usize>,
        drawn: impl Fn(usize),
    ) -> Result<()> {
        let out = grow(out, group.fanout)?;
        match self.replace {
            true => uniform::repeated(group.span, group.rng(), out, drawn),
            false => uniform::distinct(group.span, group.rng(), &mut scratch.taken, out, drawn),
        }
    }
}
