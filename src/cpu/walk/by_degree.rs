//! Uniform walks on a large graph, with one cache miss to wait for in each step.
//!
//! A step on the plain out-edges waits twice: for the node's offsets, and then for the edge. Here
//! the rows are laid out in order of degree, as in FlashMob (Yang et al., 2021). The rows of one
//! degree are evenly spaced, so a small table gives their offsets, and it stays in the cache.
//!
//! An edge names its destination by its *place*: an entry of that table, and a row among the
//! entry's. The destination's id is needed only for the result, so it loads while the next edge
//! does. Each row keeps its order, so the walks are exactly those of the plain out-edges.

use std::hint::select_unpredictable;

use bytemuck::Pod;

use super::{Lane, Termination, Walker};
use crate::cpu::csr::Span;
use crate::cpu::order::stable_order;
use crate::cpu::out_edges::OutEdgesView;
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace, carve, in_pieces};
use crate::runtime::simd::{prefetch, prefetch_far};
use crate::runtime::stored::stored;

/// The most rows of a shelf. A place is `shelf * SHELF + row`.
const SHELF: usize = if cfg!(test) { 4 } else { 4096 };
/// The offsets of fewer nodes than this stay in the cache as they are.
const FEWEST_NODES: usize = 1 << 18;
/// The `edge` of a walk that has ended.
const ENDED: usize = usize::MAX;

/// Consecutive rows of one degree.
#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C, packed)]
struct Shelf<W> {
    degree: W,
    first_row: W,
    first_edge: W,
}

pub(crate) struct EdgesByDegree<W> {
    shelves: Vec<Shelf<W>>,
    /// The node of each row.
    nodes: Buffer<W>,
    /// The place of each node.
    places: Buffer<W>,
    /// `[the destination's place, edge id]`.
    edges: Buffer<[W; 2]>,
}

stored!(EdgesByDegree<i32> { shelves, nodes, places, edges });
stored!(EdgesByDegree<i64> { shelves, nodes, places, edges });

impl<W: Id> EdgesByDegree<W>
where
    [W; 2]: Pod,
{
    /// Whether the index pays for so many nodes, and their places fit in a `W`. The last shelf of
    /// each degree has unused places, but `E` edges make only about `sqrt(2 * E)` degrees.
    pub(crate) fn suits(num_nodes: usize) -> bool {
        (FEWEST_NODES..=W::MAX / 2).contains(&num_nodes)
    }

    /// `rows` lead to nodes of their own type.
    pub(crate) fn new(rows: OutEdgesView<'_, W>) -> Result<Self> {
        let count = rows.indptr.len() - 1;
        let degrees = id::tabulate(count, |node| W::of(rows.span(node).len()))?;
        let greatest = id::bounds(&degrees).map_or(0, |bounds| bounds.1 as usize);
        let nodes = i64::ids(&stable_order(W::ids(&degrees), greatest + 1)?).convert::<W>()?;

        let (mut shelves, mut places) = (Vec::<Shelf<W>>::new(), Buffer::new(count)?);
        let (mut first_edge, mut pace) = (0, Pace::default());
        for (row, node) in nodes.iter().map(|node| node.index()).enumerate() {
            pace.advance(1)?;
            let degree = degrees[node];
            let fits = |&Shelf { degree: own, first_row, .. }: &Shelf<W>| {
                own == degree && row - first_row.index() < SHELF
            };
            if !shelves.last().is_some_and(fits) {
                let [first_row, first_edge] = [row, first_edge].map(W::of);
                memory::push(&mut shelves, Shelf { degree, first_row, first_edge })?;
            }
            let shelf = shelves.len() - 1;
            places[node] = W::of(shelf * SHELF + row - shelves[shelf].first_row.index());
            first_edge += degree.index();
        }

        let edges = reordered(rows, &nodes, &places)?;
        Ok(Self { shelves, nodes, places, edges })
    }

    pub(crate) fn walker<'a>(
        &'a self,
        length: usize,
        termination: Termination<'a>,
    ) -> Walks<'a, W> {
        let Self { shelves, nodes, places, edges } = self;
        Walks { shelves, nodes, places, edges, length, termination }
    }
}

/// The rows of `nodes`, one after another, with each destination replaced by its place.
fn reordered<W: Id>(rows: OutEdgesView<'_, W>, nodes: &[W], places: &[W]) -> Result<Buffer<[W; 2]>>
where
    [W; 2]: Pod,
{
    const ROWS: usize = 256;

    let mut edges = Buffer::new(rows.edges.len())?;
    let mut rest = &mut edges[..];
    let tasks = nodes.chunks(ROWS).map(|nodes| {
        (nodes, carve(&mut rest, nodes.iter().map(|node| rows.span(node.index()).len()).sum()))
    });
    parallel::for_each(tasks, |(nodes, mut edges)| {
        let mut pace = Pace::default();
        nodes.iter().try_for_each(|node| {
            in_pieces(rows.span(node.index()).range(), |piece| {
                let pairs = carve(&mut edges, piece.len()).iter_mut().zip(&rows.edges[piece]);
                let len = pairs.len();
                pairs
                    .for_each(|(out, &[destination, id])| *out = [places[destination.index()], id]);
                pace.advance(len)
            })
        })
    })?;
    Ok(edges)
}

/// Walks on a borrowed [`EdgesByDegree`].
#[derive(Clone, Copy)]
pub(crate) struct Walks<'a, W> {
    shelves: &'a [Shelf<W>],
    nodes: &'a [W],
    places: &'a [W],
    edges: &'a [[W; 2]],
    length: usize,
    termination: Termination<'a>,
}

impl<W: Id> Walks<'_, W> {
    /// The row at a place, and its edges.
    #[inline(always)]
    fn row_at(&self, place: W) -> (usize, Span) {
        let (shelf, nth) = (self.shelves[place.index() / SHELF], place.index() % SHELF);
        let start = shelf.first_edge.index() + nth * shelf.degree.index();
        (shelf.first_row.index() + nth, Span { start, end: start + shelf.degree.index() })
    }

    /// Ends the walk with the given chance, or at a dead end, or else draws its edge from `span`.
    /// Returns whether it has ended.
    #[inline(always)]
    fn draw(&self, lane: &mut Lane, span: Span, chance: f64) -> bool {
        let ends = lane.ends(chance) | (span.len() == 0);
        let edge = span.start + lane.rng.below(span.len().max(1));
        prefetch_far(self.edges, select_unpredictable(ends, 0, edge));
        lane.edge = select_unpredictable(ends, ENDED, edge);
        ends
    }
}

impl<W: Id> Walker for Walks<'_, W> {
    fn length(&self) -> usize {
        self.length
    }

    fn run(&self, lanes: &mut Vec<Lane>, moved: &mut dyn FnMut(&[Lane])) -> Result<()> {
        let (walks, mut pace) = (*self, Pace::default());
        if walks.length == 0 {
            return Ok(());
        }
        lanes.iter().for_each(|lane| prefetch(walks.places, lane.node));
        let (chance, mut any_ended) = (walks.termination.before(0), false);
        for lane in lanes.iter_mut() {
            any_ended |= walks.draw(lane, walks.row_at(walks.places[lane.node]).1, chance);
        }
        for moves in 1..=walks.length {
            if std::mem::take(&mut any_ended) {
                drop_ended(lanes);
            }
            if lanes.is_empty() {
                break;
            }
            pace.advance(lanes.len())?;
            let next_chance = (moves < walks.length).then(|| walks.termination.before(moves));
            // A lane's `node` is its row until the second loop, by when the row's node has loaded.
            for lane in lanes.iter_mut() {
                let [place, id] = walks.edges[lane.edge];
                let (row, span) = walks.row_at(place);
                (lane.node, lane.crossed, lane.moves) = (row, id.index(), moves);
                any_ended |= next_chance.is_some_and(|chance| walks.draw(lane, span, chance));
                prefetch(walks.nodes, row);
            }
            lanes.iter_mut().for_each(|lane| lane.node = walks.nodes[lane.node].index());
            moved(lanes);
        }
        Ok(())
    }
}

/// It has no branch on whether a walk has ended, which would be hard to predict.
fn drop_ended(lanes: &mut Vec<Lane>) {
    let mut left = 0;
    for at in 0..lanes.len() {
        let lane = lanes[at];
        lanes[left] = lane;
        left += usize::from(lane.edge != ENDED);
    }
    lanes.truncate(left);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::out_edges::tests::random;
    use crate::cpu::walk::{Edges, Metapath, traces};
    use crate::runtime::rng::Key;

    fn walks_equal_those_on_the_plain_out_edges<W: Id>()
    where
        [W; 2]: Pod,
    {
        let (plain, starts) = (random::<W>().0, Vec::from_iter(0..300));
        let index = EdgesByDegree::new(plain.rows()).unwrap();
        let stepwise = Termination::Stepwise(&[0.0, 0.5, 0.0, 0.1, 1.0, 0.0, 0.0]);
        let others = [Termination::Constant(0.0), Termination::Constant(0.1)];
        for termination in others.into_iter().chain([stepwise, Termination::Every(2, 0.3)]) {
            for length in [0, 1, 7] {
                let cycle = vec![Edges { rows: plain.rows(), slots: None }];
                let walkers: [&dyn Walker; 2] =
                    [&Metapath { cycle, length, termination }, &index.walker(length, termination)];
                let [expected, found] =
                    walkers.map(|it| traces::<i64, i64>(it, &starts, Key::new(5)).unwrap());
                assert_eq!((&*found.0, &*found.1), (&*expected.0, &*expected.1));
            }
        }
    }

    #[test]
    fn walks_equal_those_on_the_plain_out_edges_at_both_widths() {
        walks_equal_those_on_the_plain_out_edges::<i32>();
        walks_equal_those_on_the_plain_out_edges::<i64>();
    }
}
