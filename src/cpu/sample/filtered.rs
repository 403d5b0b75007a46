//! Groups in which weights, times or exclusions decide which edges are eligible.

use super::hubs::Hub;
use super::wheel::Wheel;
use super::{Group, Sampler, Scratch, grow, labor, weighted};
use crate::cpu::csr::Span;
use crate::cpu::{excluded, order};
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::memory;
use crate::runtime::parallel::{Pace, in_pieces};
use crate::runtime::simd::vectorized;

/// How often a weighted draw from a long row may start afresh before it scores the whole row.
const MOST_ROUNDS: usize = 16;

/// Appends the edges of `span` that have a positive weight. `out` has room for them.
fn list_eligible(span: Span, weights: &[f64], out: &mut Vec<usize>) -> Result<()> {
    in_pieces(span.range(), |piece| {
        let (part, rest) = (Span { start: piece.start, end: piece.end }, piece.start - span.start);
        out.extend(weighted::eligible(part, &weights[rest..]).map(|(edge, _)| edge));
        Ok(())
    })
}

/// Replaces `all` with the `excluded` edges, which ascend, and the `picks`, in ascending order.
pub(super) fn merge(excluded: &[usize], picks: &[usize], all: &mut Vec<usize>) -> Result<()> {
    all.clear();
    memory::extend(all, 0..excluded.len(), |at| excluded[at])?;
    memory::extend(all, 0..picks.len(), |at| picks[at])?;
    if picks.is_empty() { Ok(()) } else { order::sort(all) }
}

impl Sampler<'_> {
    /// Stops counting at `limit`.
    pub(super) fn count_eligible(&self, group: Group, limit: usize) -> Result<usize> {
        let excluded = self.excluded(group);
        if self.time.is_none() {
            return Ok(match (&self.weights, self.hub(group)) {
                (None, _) => (group.span.len() - excluded.len()).min(limit),
                (_, Some(hub)) => hub.count_eligible(excluded).min(limit),
                (Some(weights), None) => {
                    let lost =
                        excluded.iter().filter(|&&skipped| weights.real(skipped) != 0.0).count();
                    weights
                        .count_nonzero(group.span, limit.saturating_add(lost))
                        .saturating_sub(lost)
                }
            });
        }
        let (mut count, mut pace) = (0, Pace::default());
        for edge in group.span.range() {
            pace.advance(1)?;
            let weighs = self.weights.is_none_or(|weights| weights.real(edge) != 0.0);
            let is_shown = weighs && excluded.binary_search(&edge).is_err();
            count += usize::from(is_shown && self.is_in_time(group.column, edge)?);
            if count == limit {
                break;
            }
        }
        Ok(count)
    }

    /// Whether an edge in the narrowed span of the listed row `column` could be drawn.
    #[inline]
    pub(crate) fn is_eligible(&self, column: usize, edge: usize) -> Result<bool> {
        let span = Span { start: edge, end: edge + 1 };
        let is_shown = self.weights.is_none_or(|weights| weights.real(edge) != 0.0)
            && self.excluded.is_none_or(|excluded| excluded.within(column, span).is_empty());
        Ok(is_shown && self.is_in_time(column, edge)?)
    }

    /// The end of the listed row's `span` that has `count` eligible edges, or all of it.
    pub(super) fn last_eligible(&self, column: usize, span: Span, count: usize) -> Span {
        if span.len() <= count || count == 0 {
            return span;
        }
        let excluded = self.excluded.map_or(&[][..], |excluded| excluded.within(column, span));
        // An edge whose source is out of range is kept, for the count to report.
        let is_eligible = |edge: &usize| {
            excluded.binary_search(edge).is_err() && self.is_in_time(column, *edge).unwrap_or(true)
        };
        let start = span.range().rev().filter(is_eligible).nth(count - 1);
        Span { start: start.unwrap_or(span.start), end: span.end }
    }

    #[inline]
    pub(super) fn hub(&self, group: Group) -> Option<Hub<'_>> {
        self.hubs.filter(|_| self.time.is_none())?.get(group.span)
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

    /// Draws uniformly from the edges that are not excluded, without reading the row.
    #[inline(never)]
    pub(super) fn pick_around(
        &self,
        excluded: &[usize],
        group: Group,
        scratch: &mut Scratch,
        out: &mut Vec<usize>,
    ) -> Result<()> {
        let span = Span { start: group.span.start, end: group.span.end - excluded.len() };
        if self.takes_all(group, span.len()) {
            return in_pieces(group.span.range(), |piece| {
                out.extend(piece.filter(|edge| excluded.binary_search(edge).is_err()));
                Ok(())
            });
        }
        let before = out.len();
        self.pick_uniform(Group { span, ..group }, scratch, out, |_| ())?;
        let mut pace = Pace::default();
        out[before..].iter_mut().try_for_each(|pick| {
            *pick = excluded::step_over(excluded, *pick);
            pace.advance(1)
        })
    }

    #[inline(never)]
    pub(super) fn pick_filtered(
        &self,
        group: Group,
        scratch: &mut Scratch,
        out: &mut Vec<usize>,
    ) -> Result<()> {
        if let Some(hub) = self.hub(group) {
            let excluded = self.excluded(group);
            if self.takes_all(group, hub.count_eligible(excluded)) {
                return hub.list_eligible(excluded, out);
            } else if !self.labor {
                return self.pick_weighted(group, Some(hub), scratch, out);
            }
        }
        let eligible = self.read_weights(group, &mut scratch.weights)?;
        if self.takes_all(group, eligible) {
            list_eligible(group.span, &scratch.weights, out)
        } else if self.labor {
            self.pick_labor(group, scratch, out)
        } else if self.weights.is_none() {
            self.pick_among_equals(group, scratch, out)
        } else {
            self.pick_weighted(group, None, scratch, out)
        }
    }

    /// Draws by weight. Without a `hub`, the group's weights are in `scratch.weights` already.
    fn pick_weighted(
        &self,
        group: Group,
        hub: Option<Hub<'_>>,
        scratch: &mut Scratch,
        out: &mut Vec<usize>,
    ) -> Result<()> {
        let (Group { span, fanout, .. }, before) = (group, out.len());
        let Scratch { taken, weights, sums, runs, edges: left_out, scores, .. } = scratch;
        let mut has_weights = hub.is_none();
        let mut weights_without = |picks: &[usize], weights: &mut Vec<f64>| {
            if !std::mem::replace(&mut has_weights, true) {
                self.read_weights(group, weights)?;
            }
            picks.iter().for_each(|edge| weights[edge - span.start] = 0.0);
            Ok::<_, Error>(())
        };
        // Repeats for half of the row cost about as much as scoring all of it.
        let repeats = (span.len() / 2).min(fanout.saturating_mul(3).saturating_add(240));
        let rounds = if repeats < span.len() / 2 { MOST_ROUNDS } else { 1 };
        let (mut rng, mut missing) = (group.rng(), fanout);
        for _ in 0..rounds {
            let mut indexed = None;
            if let Some(hub) = hub {
                merge(self.excluded(group), &out[before..], left_out)?;
                indexed = hub.wheel().without(left_out, runs)?;
            }
            let wheel = match indexed {
                Some(wheel) => wheel,
                None => {
                    weights_without(&out[before..], weights)?;
                    memory::resize(sums, span.len(), 0.0)?;
                    weighted::accumulate(weights, sums)?;
                    Wheel::new(span, sums, 0.0)
                }
            };
            if self.replace {
                return weighted::repeated(wheel, &mut rng, grow(out, fanout)?);
            }
            let limits = (missing, 16 + repeats);
            missing = weighted::redraw_repeats(wheel, limits, &mut rng, taken, out)?;
            if missing == 0 {
                return Ok(());
            }
        }
        weights_without(&out[before..], weights)?;
        weighted::lowest_scores(span, weights, missing, |_| -rng.unit().ln(), scores, out)
    }

    /// Reads the group's weights, with 0 for each edge that is not eligible; counts those that are.
    pub(super) fn read_weights(&self, group: Group, weights: &mut Vec<f64>) -> Result<usize> {
        let Group { column, span, .. } = group;
        let mut eligible = match &self.weights {
            Some(values) => vectorized(
                #[inline(always)]
                || weighted::read(values, span, weights, &|edge| edge as i64),
            )?,
            None => {
                weights.clear();
                memory::resize(weights, span.len(), 1.0)?;
                span.len()
            }
        };
        for skipped in self.excluded(group) {
            eligible -= usize::from(std::mem::take(&mut weights[skipped - span.start]) != 0.0);
        }
        if self.time.is_some() {
            let mut pace = Pace::default();
            for (edge, weight) in span.range().zip(weights) {
                pace.advance(1)?;
                if *weight != 0.0 && !self.is_in_time(column, edge)? {
                    (*weight, eligible) = (0.0, eligible - 1);
                }
            }
        }
        Ok(eligible)
    }

    /// Draws uniformly, and in integers alone, from the eligible edges in `scratch.weights`.
    fn pick_among_equals(
        &self,
        group: Group,
        scratch: &mut Scratch,
        out: &mut Vec<usize>,
    ) -> Result<()> {
        scratch.edges.clear();
        memory::reserve(&mut scratch.edges, group.span.len())?;
        list_eligible(group.span, &scratch.weights, &mut scratch.edges)?;
        let before = out.len();
        let span = Span { start: 0, end: scratch.edges.len() };
        self.pick_uniform(Group { span, ..group }, scratch, out, |_| ())?;
        in_pieces(before..out.len(), |piece| {
            out[piece].iter_mut().for_each(|pick| *pick = scratch.edges[*pick]);
            Ok(())
        })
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
            )?;
        }
        Ok(())
    }
}
