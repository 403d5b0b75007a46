//! The step of a node2vec walk whose trials keep failing.
//!
//! Let each edge arrive after an exponential time, whose rate is its weight times its factor. The
//! first to arrive is then an exact draw. Reading the whole row finds it, but with an extreme `p`
//! or `q` a cheaper race is run first:
//!
//! - The favoured edges are listed, and each gets its time. Those that lead back take one search.
//!   Those that lead near are found from the previous node's in-edges, if it has fewer of those.
//! - All the other edges arrive as one stream of plain draws, at the row's total weight times the
//!   greatest factor among them. A draw is turned down if its edge is listed, or by chance if its
//!   factor is less than that.
//!
//! A race that has gone on for too long can be dropped without bias, since an exponential time has
//! no memory. Times are compared as logarithms, because a rate can overflow.

use super::Node2Vec;
use crate::cpu::csr::Span;
use crate::cpu::out_edges::OutEdgesView;
use crate::cpu::walk::Lane;
use crate::runtime::error::Result;
use crate::runtime::id::{Id, with_ids};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::{self, Pace};
use crate::runtime::rng::Rng;
use crate::runtime::stored::stored;

/// Factors that differ by more than this are extreme. Otherwise a step takes no more trials than
/// this on average.
const EXTREME: f64 = 64.0;
/// A row of up to this many edges is cheap enough to read.
const SHORT_ROW: usize = 32;
/// How many trials may fail before a race, beyond what the race costs.
pub(super) const FEW_TRIALS: usize = 8;

/// The weights in the order of the out-edges, and the logarithm of each row's total.
pub(crate) struct RowWeights {
    values: Buffer<f64>,
    log_totals: Buffer<f64>,
}

stored!(RowWeights { values, log_totals });

impl RowWeights {
    pub(crate) fn new<W: Id>(rows: OutEdgesView<'_, W>, values: Buffer<f64>) -> Result<Self> {
        const ROWS: usize = 1024;

        let (mut log_totals, weights) = (Buffer::new(rows.indptr.len() - 1)?, &values[..]);
        parallel::for_each(log_totals.chunks_mut(ROWS).enumerate(), |(task, totals)| {
            let mut pace = Pace::default();
            for (node, total) in (task * ROWS..).zip(totals) {
                let row = &weights[rows.span(node).range()];
                pace.advance(row.len())?;
                // Divide by the largest first, since the sum may overflow.
                let largest = row.iter().fold(f64::MIN_POSITIVE, |most, &weight| most.max(weight));
                *total = row.iter().map(|weight| weight / largest).sum::<f64>().ln() + largest.ln();
            }
            Ok(())
        })?;
        Ok(Self { values, log_totals })
    }

    pub(crate) fn of(&self, row: Span) -> &[f64] {
        &self.values[row.range()]
    }
}

/// The edge that has arrived first so far, and the logarithm of its time.
struct Leader {
    edge: usize,
    log_time: f64,
}

impl Leader {
    fn none(row: Span) -> Self {
        Self { edge: row.start, log_time: f64::INFINITY }
    }

    fn challenge(&mut self, edge: usize, log_weight: f64, log_factor: f64, rng: &mut Rng) {
        let log_time = (-rng.unit().ln()).ln() - log_weight - log_factor;
        if log_time < self.log_time {
            *self = Self { edge, log_time };
        }
    }
}

impl<W: Id> Node2Vec<'_, W> {
    fn may_race(&self, degree: usize) -> bool {
        let (least, greatest) = (self.p.min(self.q).min(1.0), self.p.max(self.q).max(1.0));
        degree > SHORT_ROW && greatest > EXTREME * least
    }

    fn favours_back(&self) -> bool {
        self.p < self.q.min(1.0)
    }

    /// The in-edges of `previous`, if near edges are favoured and that is the cheaper way to them.
    fn way_to_near(&self, previous: usize, degree: usize) -> Result<Option<Span>> {
        if self.q <= 1.0 {
            return Ok(None);
        }
        let (indptr, sources) = self.in_edges;
        let row = with_ids!(|indptr| Span::of(indptr, previous, sources.len()))?;
        Ok(Some(row).filter(|row| row.len() < degree))
    }

    /// How many trials may fail before [`Self::race`], which then costs about as much as they did.
    #[inline(never)]
    pub(super) fn patience(&self, previous: usize, degree: usize) -> Result<usize> {
        let for_whole_row = 32 + degree;
        Ok(match self.may_race(degree) {
            false => for_whole_row,
            true if self.favours_back() => FEW_TRIALS,
            true => (self.way_to_near(previous, degree)?)
                .map_or(for_whole_row, |in_edges| FEW_TRIALS + in_edges.len()),
        })
    }

    /// An exact draw from the lane's row. Some edge has a positive weight, or the first trial would
    /// have ended the walk.
    #[inline(never)]
    pub(super) fn race(&self, lane: &mut Lane, previous: usize) -> Result<usize> {
        parallel::check_interrupt()?;
        let degree = lane.row.len();
        if self.may_race(degree) {
            let near = self.way_to_near(previous, degree)?;
            let trials = near.map_or(degree, |in_edges| FEW_TRIALS + in_edges.len());
            if self.favours_back()
                && let Some(edge) = self.race_listed(lane, previous, None, trials)?
            {
                return Ok(edge);
            }
            if near.is_some()
                && let Some(edge) = self.race_listed(lane, previous, near, degree)?
            {
                return Ok(edge);
            }
        }
        self.race_whole_row(lane, previous)
    }

    /// Lists the edges that lead back and, given the in-edges of `previous`, those that lead
    /// `near`. It gives up after `trials` draws from the others have been turned down.
    fn race_listed(
        &self,
        lane: &mut Lane,
        previous: usize,
        near: Option<Span>,
        trials: usize,
    ) -> Result<Option<usize>> {
        let (rows, mut leader, mut pace) =
            (self.edges.rows, Leader::none(lane.row), Pace::default());
        self.enter(&mut leader, rows.between(lane.node, previous), -self.p.ln(), &mut lane.rng)?;
        for position in near.iter().flat_map(|in_edges| in_edges.range()) {
            pace.advance(1)?;
            let node = self.in_edges.1.get(position) as usize;
            let run = rows.between(lane.node, node);
            if node != previous && run.len() > 0 {
                // The node comes up once for each of its edges to `previous`, so they share its
                // rate.
                let copies = rows.between(node, previous).len() as f64;
                self.enter(&mut leader, run, -copies.ln(), &mut lane.rng)?;
            }
        }

        let log_factor = if near.is_some() || self.q < 1.0 { -self.q.ln() } else { 0.0 };
        let log_total = match self.weights {
            Some(weights) => weights.log_totals[lane.node],
            None => (lane.row.len() as f64).ln(),
        };
        let mut time = 0.0;
        for _ in 0..trials {
            pace.advance(1)?;
            time -= lane.rng.unit().ln();
            if time.ln() - log_total - log_factor > leader.log_time {
                return Ok(Some(leader.edge));
            }
            lane.draw_slot(&self.edges);
            if let Some(slots) = self.edges.slots {
                lane.weigh(&self.edges, slots);
            }
            let node = rows.edges[lane.edge][0].index();
            let is_near = || rows.between(node, previous).len() > 0;
            let is_taken = match near {
                _ if node == previous => false,
                Some(_) => !is_near(),
                None => lane.rng.unit() < self.q.min(1.0 / self.q) || is_near() == (self.q > 1.0),
            };
            if is_taken {
                return Ok(Some(lane.edge));
            }
        }
        Ok(None)
    }

    /// Enters a run of parallel edges. Without weights, one of them runs for all.
    fn enter(&self, leader: &mut Leader, run: Span, log_factor: f64, rng: &mut Rng) -> Result<()> {
        let Some(weights) = self.weights else {
            if run.len() > 0 {
                let edge = run.start + rng.below(run.len());
                leader.challenge(edge, (run.len() as f64).ln(), log_factor, rng);
            }
            return Ok(());
        };
        parallel::in_pieces(run.range(), |piece| {
            piece.for_each(|edge| {
                leader.challenge(edge, weights.values[edge].ln(), log_factor, rng)
            });
            Ok(())
        })
    }

    fn race_whole_row(&self, lane: &mut Lane, previous: usize) -> Result<usize> {
        let (rows, back, far) = (self.edges.rows, -self.p.ln(), -self.q.ln());
        let weights = self.weights.map(|weights| &weights.values[..]);
        let (mut leader, mut pace) = (Leader::none(lane.row), Pace::default());
        for edge in lane.row.range() {
            pace.advance(1)?;
            let log_factor = match rows.edges[edge][0].index() {
                node if node == previous => back,
                node if rows.between(node, previous).len() > 0 => 0.0,
                _ => far,
            };
            let log_weight = weights.map_or(0.0, |weights| weights[edge].ln());
            leader.challenge(edge, log_weight, log_factor, &mut lane.rng);
        }
        Ok(leader.edge)
    }
}
