//! Matches each edge of a relation that has no times with its twin: an edge of a relation that has
//! times, which joins the same nodes in the other direction.
//!
//! Both relations are grouped by the same node, so each row takes only a sort and a merge.

use crate::cpu::csr::Span;
use crate::cpu::group::Grouped;
use crate::runtime::error::Result;
use crate::runtime::id::{Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, carve};

/// Rows per task.
const ROWS: usize = 2048;

/// Counts of distinct pairs of nodes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Overlap {
    pub(crate) undated: usize,
    pub(crate) dated: usize,
    pub(crate) common: usize,
}

/// A row's edges, each as its other end and its position.
type Row = Vec<(i64, usize)>;

/// The position of each edge's twin among the dated edges, or -1.
///
/// `indptr` and `indices` are the valid CSC form of the undated edges. `dated` holds the other end
/// and the position of each dated edge, in the same rows, and `times` holds their times. If a pair
/// of nodes has equally many edges on both sides, they are matched in order. Otherwise there is no
/// telling which is which, so they take the earliest twins. A pair that is listed once then exists
/// from its first event on.
pub(crate) fn twins(
    (indptr, indices): (Ids<'_>, Ids<'_>),
    dated: &Grouped<i64, i64, i64>,
    times: &[i64],
) -> Result<(Buffer<i64>, Overlap)> {
    let (num_rows, mut twins) = (indptr.len() - 1, Buffer::<i64>::new(indices.len())?);
    let span = |row: usize| with_ids!(|indptr| Span::of(indptr, row, indices.len()));
    let mut overlaps = vec![Overlap::default(); num_rows.div_ceil(ROWS)];
    let mut rest = &mut twins[..];
    let tasks = overlaps.iter_mut().enumerate().map(|(task, overlap)| {
        let rows = task * ROWS..num_rows.min((task + 1) * ROWS);
        let len = (indptr.get(rows.end) - indptr.get(rows.start)) as usize;
        let len = len.min(rest.len());
        (rows, carve(&mut rest, len), overlap)
    });
    parallel::for_each_with(tasks, |(ours, theirs): &mut (Row, Row), (rows, out, overlap)| {
        let first = indptr.get(rows.start) as usize;
        for row in rows {
            sorted(ours, span(row)?, |at| (indices.get(at), at - first))?;
            let span = Span::of(&dated.indptr, row, dated.first.len())?;
            sorted(theirs, span, |at| (dated.first[at], dated.second[at].index()))?;
            overlap.dated += theirs.chunk_by(|a, b| a.0 == b.0).count();
            for edges in ours.chunk_by(|a, b| a.0 == b.0) {
                let start = theirs.partition_point(|twin| twin.0 < edges[0].0);
                let end = theirs.partition_point(|twin| twin.0 <= edges[0].0);
                let twins = &mut theirs[start..end];
                if twins.len() != edges.len() {
                    twins.sort_unstable_by_key(|twin| (times[twin.1], twin.1));
                }
                overlap.undated += 1;
                overlap.common += usize::from(!twins.is_empty());
                for (nth, edge) in edges.iter().enumerate() {
                    out[edge.1] = twins.get(nth).or(twins.last()).map_or(-1, |twin| twin.1 as i64);
                }
            }
        }
        Ok(())
    })?;
    let total = overlaps.iter().fold(Overlap::default(), |sum, part| Overlap {
        undated: sum.undated + part.undated,
        dated: sum.dated + part.dated,
        common: sum.common + part.common,
    });
    Ok((twins, total))
}

fn sorted(row: &mut Row, span: Span, edge: impl Fn(usize) -> (i64, usize)) -> Result<()> {
    row.clear();
    memory::reserve(row, span.len())?;
    row.extend(span.range().map(edge));
    row.sort_unstable();
    Ok(())
}
