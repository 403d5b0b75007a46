//! Neighbour sampling within one row: splits it into groups, finds the eligible edges of each,
//! and hands them to the algorithm that the options call for.

mod hubs;
mod labor;
mod uniform;
mod weighted;

pub(crate) use hubs::HubWeights;
pub(crate) use weighted::ensure_weights;

use super::column::Column;
use super::csr::Span;
use super::holes::{self, Holes};
use super::id::{Ids, with_ids};
use super::period::Period;
use super::rng::{Key, Rng};
use super::rows::{Picker, Picks, Row};
use super::simd::{prefetch_run, vectorized};
use crate::Result;
use crate::error::{ensure, error};

/// The fanout that takes each eligible edge once.
pub(crate) const ALL: usize = usize::MAX;

/// A thread's working space, which grows to fit the longest row it meets.
#[derive(Default)]
pub(crate) struct Scratch {
    taken: uniform::Bits,
    weights: Vec<f64>,
    sums: Vec<f64>,
    edges: Vec<usize>,
    hashes: Vec<i64>,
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
    /// One, or one per edge type, and then there are `types`.
    pub(crate) fanouts: &'a [usize],
    pub(crate) replace: bool,
    pub(crate) labor: bool,
    pub(crate) key: Key,
    pub(crate) sources: Ids<'a>,
    pub(crate) types: Option<Column<'a>>,
    pub(crate) weights: Option<Column<'a>>,
    /// Saves reading the long rows of `weights`, and changes no result.
    pub(crate) hubs: Option<&'a HubWeights>,
    /// For rows in any order. Rows that are sorted by time have the faster `period`.
    pub(crate) time: Option<TimeFilter<'a>>,
    pub(crate) period: Option<Period<'a>>,
    pub(crate) holes: Option<&'a Holes>,
    /// The stream that each listed row draws from, unless that is its place in the list.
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

/// Appends `count` places, and returns them.
#[inline(always)]
fn grow(out: &mut Vec<usize>, count: usize) -> &mut [usize] {
    let before = out.len();
    out.resize(before + count, 0);
    &mut out[before..]
}

impl Picker for Sampler<'_> {
    fn narrow(&self, first: usize, rows: &mut [Row]) {
        self.period.inspect(|period| period.narrow(first, rows, self.holes));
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
            |group| match (&self.weights, &self.time, self.holes(group)) {
                (None, None, []) => self.pick_plain(group, scratch, out),
                (_, None, []) if self.has_no_zeros() && self.takes_all(group, group.span.len()) => {
                    out.positions.extend(group.span.range());
                    Ok(())
                }
                (None, None, holes) if !self.labor => {
                    self.pick_around(holes, group, scratch, out.positions);
                    Ok(())
                }
                _ => self.pick_filtered(group, scratch, out.positions),
            },
        )?;
        if self.types.is_some() && self.fanouts.len() == 1 {
            out.positions[before..].sort_unstable(); // So that the types ascend.
        }
        Ok(())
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
        match (self.fanouts, &self.time, self.holes) {
            (&[fanout], None, None) if self.has_no_zeros() && (!self.replace || fanout == ALL) => {
                Some(fanout)
            }
            _ => None,
        }
    }
}

impl Sampler<'_> {
    #[inline(always)]
    fn has_no_zeros(&self) -> bool {
        self.weights.is_none() || self.hubs.is_some_and(|hubs| hubs.are_all_positive)
    }

    #[inline(always)]
    fn for_each_group(
        &self,
        column: usize,
        row: Span,
        mut visit: impl FnMut(Group) -> Result<()>,
    ) -> Result<()> {
        let stream = self.places.map_or(column as u64, |places| places.get(column) as u64);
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

    /// Stops counting at `limit`.
    fn count_eligible(&self, group: Group, limit: usize) -> Result<usize> {
        let holes = self.holes(group);
        if self.time.is_none() {
            return Ok(match (&self.weights, self.hub(group)) {
                (None, _) => (group.span.len() - holes.len()).min(limit),
                (_, Some(hub)) => hub.eligible.min(limit),
                (Some(weights), None) => {
                    let lost = holes.iter().filter(|&&hole| weights.real(hole) != 0.0).count();
                    weights
                        .count_nonzero(group.span, limit.saturating_add(lost))
                        .saturating_sub(lost)
                }
            });
        }
        let mut count = 0;
        for edge in group.span.range() {
            let weighs = self.weights.is_none_or(|weights| weights.real(edge) != 0.0);
            count += usize::from(weighs && self.is_in_time(group.column, edge)?);
            if count == limit {
                break;
            }
        }
        Ok(count)
    }

    #[inline]
    fn hub(&self, group: Group) -> Option<hubs::Hub<'_>> {
        self.hubs.filter(|_| self.time.is_none() && self.holes(group).is_empty())?.get(group.span)
    }

    #[inline(always)]
    fn holes(&self, group: Group) -> &[usize] {
        self.holes.map_or(&[], |holes| holes.within(group.span))
    }

    fn is_in_time(&self, column: usize, edge: usize) -> Result<bool> {
        let Some(time) = &self.time else { return Ok(true) };
        let now = time.columns[column];
        if time.edges.is_some_and(|times| times.floor(edge) >= now) {
            return Ok(false);
        }
        let Some((times, num_nodes)) = &time.nodes else { return Ok(true) };
        let source = self.sources.get(edge);
        ensure!(
            (source as usize) < *num_nodes,
            "indices[{edge}] = {source} has no timestamp: there are {num_nodes} nodes"
        );
        Ok(times.floor(source as usize) < now)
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
            out.positions.extend(span.range());
        } else if !self.labor {
            self.pick_uniform(group, scratch, out.positions, |edge| arrays.prefetch(edge));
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
            ));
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
    ) {
        let out = grow(out, group.fanout);
        match self.replace {
            true => uniform::repeated(group.span, group.rng(), out, drawn),
            false => uniform::distinct(group.span, group.rng(), &mut scratch.taken, out, drawn),
        }
    }

    /// Draws uniformly from the edges that are not `holes`, without reading the row.
    #[inline(never)]
    fn pick_around(
        &self,
        holes: &[usize],
        group: Group,
        scratch: &mut Scratch,
        out: &mut Vec<usize>,
    ) {
        let span = Span { start: group.span.start, end: group.span.end - holes.len() };
        if self.takes_all(group, span.len()) {
            out.extend(group.span.range().filter(|edge| holes.binary_search(edge).is_err()));
            return;
        }
        let before = out.len();
        self.pick_uniform(Group { span, ..group }, scratch, out, |_| ());
        out[before..].iter_mut().for_each(|pick| *pick = holes::step_over(holes, *pick));
    }

    /// Weights, times or holes decide which edges are eligible.
    #[inline(never)]
    fn pick_filtered(
        &self,
        group: Group,
        scratch: &mut Scratch,
        out: &mut Vec<usize>,
    ) -> Result<()> {
        let Group { span, fanout, .. } = group;
        let hub = self.hub(group).filter(|hub| !self.labor && !self.takes_all(group, hub.eligible));
        let sums = match hub {
            Some(hub) => hub.sums,
            None => {
                let eligible = self.read_weights(group, &mut scratch.weights)?;
                if self.takes_all(group, eligible) {
                    out.extend(weighted::eligible(span, &scratch.weights).map(|(edge, _)| edge));
                    return Ok(());
                } else if self.labor {
                    return self.pick_labor(group, scratch, out);
                } else if self.weights.is_none() {
                    self.pick_among_equals(group, scratch, out);
                    return Ok(());
                }
                scratch.sums.resize(span.len(), 0.0);
                weighted::accumulate(&scratch.weights, &mut scratch.sums);
                &scratch.sums
            }
        };

        let mut rng = group.rng();
        if self.replace {
            weighted::repeated(span, sums, &mut rng, grow(out, fanout));
            return Ok(());
        }
        let before = out.len();
        let missing =
            weighted::redraw_repeats(span, sums, fanout, &mut rng, &mut scratch.taken, out);
        if missing > 0 {
            self.read_weights(group, &mut scratch.weights)?;
            out[before..].iter().for_each(|edge| scratch.weights[edge - span.start] = 0.0);
            let exponential = |_| -rng.unit().ln();
            weighted::lowest_scores(
                span,
                &scratch.weights,
                missing,
                exponential,
                &mut scratch.scores,
                out,
            );
        }
        Ok(())
    }

    /// Reads the group's weights, with 0 for each edge that is not eligible; counts those that are.
    fn read_weights(&self, group: Group, weights: &mut Vec<f64>) -> Result<usize> {
        let Group { column, span, .. } = group;
        let mut eligible = match &self.weights {
            Some(values) => vectorized(
                #[inline(always)]
                || weighted::read(values, span, weights, &|edge| edge as i64),
            )?,
            None => {
                weights.clear();
                weights.resize(span.len(), 1.0);
                span.len()
            }
        };
        for hole in self.holes(group) {
            eligible -= usize::from(std::mem::take(&mut weights[hole - span.start]) != 0.0);
        }
        if self.time.is_some() {
            for (edge, weight) in span.range().zip(weights) {
                if *weight != 0.0 && !self.is_in_time(column, edge)? {
                    (*weight, eligible) = (0.0, eligible - 1);
                }
            }
        }
        Ok(eligible)
    }

    /// Draws uniformly, and in integers alone, from the eligible edges in `scratch.weights`.
    fn pick_among_equals(&self, group: Group, scratch: &mut Scratch, out: &mut Vec<usize>) {
        scratch.edges.clear();
        scratch
            .edges
            .extend(weighted::eligible(group.span, &scratch.weights).map(|(edge, _)| edge));
        let before = out.len();
        let span = Span { start: 0, end: scratch.edges.len() };
        self.pick_uniform(Group { span, ..group }, scratch, out, |_| ());
        out[before..].iter_mut().for_each(|pick| *pick = scratch.edges[*pick]);
    }

    /// LABOR over `scratch.weights`. All groups share the call's key.
    fn pick_labor(&self, group: Group, scratch: &mut Scratch, out: &mut Vec<usize>) -> Result<()> {
        let Group { span, fanout, .. } = group;
        let (sources, key) = (self.sources, self.key);
        if self.replace {
            let edges = weighted::eligible(span, &scratch.weights);
            let edges = edges.map(|(edge, weight)| (edge, sources.get(edge), weight.ln()));
            labor::lowest_tickets(edges, fanout, key, &mut scratch.scores, out)?;
        } else {
            let number = |edge| labor::number(key, sources.get(edge));
            weighted::lowest_scores(
                span,
                &scratch.weights,
                fanout,
                number,
                &mut scratch.scores,
                out,
            );
        }
        Ok(())
    }
}
