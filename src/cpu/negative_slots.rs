//! The negatives of a list of targets, as a table with a row for each target.
//!
//! Each slot of the table draws from a stream of its own, so no thread count changes the result.
//! Shared negatives are one row that serves every target. To find which of them a target is linked
//! to, its kept end's edges are read once, or searched for each negative if they are far more.

use super::order::sort;
use super::partners::{End, Partners, Row};
use super::replace::{LastGaps, Replacement};
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace};
use crate::runtime::rng::Key;

/// Slots per task, where each is drawn and where each is only checked.
const DRAWN: usize = 256;
const CHECKED: usize = 1 << 14;
/// Searching a row for one node costs about as much as reading this many of its edges.
const SEARCH_COST: usize = 16;
/// The entries of a filter for each node in it. About one other node in so many passes.
const FILTER_ROOM: usize = 128;
/// Which child of the key tosses the coins. The slots use the children from 0 up.
const COINS: u64 = u64::MAX / 2;

/// How the sources and how the destinations are replaced, if they are.
pub(crate) type Replacements<'a> = [Option<Replacement<'a>>; 2];

#[derive(Default)]
pub(crate) struct Slots {
    /// How many negatives a target has.
    pub(crate) width: usize,
    /// If so, the next three fields have one row for all targets.
    pub(crate) is_shared: bool,
    /// The node in each slot, or -1.
    pub(crate) nodes: Buffer<i64>,
    /// 1 where the node replaces the source, and 0 where it replaces the destination.
    pub(crate) is_source: Buffer<u8>,
    /// The log of each node's chance, or 0 if it has none.
    pub(crate) log_chances: Buffer<f32>,
    /// For each target and each of its slots: 1 if that holds a negative, and else 0.
    pub(crate) mask: Buffer<u8>,
}

impl Slots {
    /// Destinations for each target, all with a log chance of 0.
    pub(crate) fn of_destinations(nodes: Buffer<i64>, width: usize) -> Result<Self> {
        let (is_source, log_chances) = (Buffer::zeroed(nodes.len())?, Buffer::zeroed(nodes.len())?);
        let mask = are_filled(&nodes)?;
        Ok(Self { width, is_shared: false, nodes, is_source, log_chances, mask })
    }

    /// The end that the node in `slot` replaces.
    pub(crate) fn end(&self, slot: usize) -> End {
        end_of(self.is_source[slot])
    }

    /// Draws `width` negatives, at least one, for each of `count` targets.
    pub(crate) fn draw(
        ends: &Replacements<'_>,
        (count, width): (usize, usize),
        key: Key,
    ) -> Result<Self> {
        let is_source = choose_ends(ends, (count, width), key)?;
        let (mut nodes, mut log_chances) =
            (Buffer::new(count * width)?, Buffer::new(count * width)?);
        let (step, flags) = (DRAWN.div_ceil(width) * width, &is_source[..]);
        let tasks = nodes.chunks_mut(step).zip(log_chances.chunks_mut(step)).enumerate();
        parallel::for_each_with(tasks, |last: &mut [LastGaps; 2], (task, (nodes, chances))| {
            let (rows, mut pace) =
                (nodes.chunks_mut(width).zip(chances.chunks_mut(width)), Pace::default());
            for (row, (nodes, chances)) in (task * step / width..).zip(rows) {
                let mut targets = ends.each_ref().map(|it| it.as_ref().map(|it| it.target(row)));
                for (slot, (node, chance)) in (row * width..).zip(nodes.iter_mut().zip(chances)) {
                    pace.advance(SEARCH_COST)?;
                    let (end, mut rng) = (end_of(flags[slot]), key.stream(slot as u64));
                    let drawn = match end.of(targets.each_mut()) {
                        Some(target) => target.draw(&mut rng, end.of(last.each_mut()))?,
                        None => None,
                    };
                    (*node, *chance) = drawn.map_or((-1, 0.0), |(node, it)| (node as i64, it));
                }
            }
            Ok(())
        })?;
        let mask = are_filled(&nodes)?;
        Ok(Self { width, is_shared: false, nodes, is_source, log_chances, mask })
    }

    /// Draws `width` negatives, at least one, for all `count` targets together. If the pools have
    /// times, the one after those of the targets is the time to draw at.
    pub(crate) fn draw_shared(
        ends: &Replacements<'_>,
        (count, width): (usize, usize),
        key: Key,
    ) -> Result<Self> {
        let is_source = choose_ends(ends, (1, width), key)?;
        let mut nodes = Buffer::new(width)?;
        let (mut log_chances, mut pace) = (Buffer::zeroed(width)?, Pace::default());
        parallel::fill_in_pieces(&mut nodes, -1)?;
        for slot in 0..width {
            pace.advance(SEARCH_COST)?;
            let Some(Replacement { pool, .. }) = end_of(is_source[slot]).of(ends.each_ref()) else {
                continue;
            };
            let existing = pool.ranked.existing(count);
            if let Some(node) = pool.draw(0..existing, &mut key.stream(slot as u64))? {
                (nodes[slot], log_chances[slot]) = (node as i64, pool.log_chance(node, existing));
            }
        }
        let mask = Buffer::default();
        let slots = Self { width, is_shared: true, nodes, is_source, log_chances, mask };
        Ok(Self { mask: slots.shared_mask(ends, count)?, ..slots })
    }

    fn shared_mask(&self, ends: &Replacements<'_>, count: usize) -> Result<Buffer<u8>> {
        let (width, filled) = (self.width, are_filled(&self.nodes)?);
        let columns = [self.columns(End::Source)?, self.columns(End::Destination)?];
        let (mut mask, step) = (Buffer::new(count * width)?, CHECKED.div_ceil(width));
        parallel::for_each(mask.chunks_mut(step * width).enumerate(), |(task, rows)| {
            for (row, mask) in (task * step..).zip(rows.chunks_mut(width)) {
                mask.copy_from_slice(&filled);
                for (end, columns) in ends.iter().zip(&columns) {
                    let Some(end) = end else { continue };
                    end.rules.iter().for_each(|rule| rule.partners.prefetch(&end.kept[row..]));
                    let target = end.target(row);
                    let own = target.own_nodes().flat_map(|node| columns.of(node));
                    own.for_each(|column| mask[column] = 0);
                    for (edges, by) in target.edges() {
                        columns.for_each_linked(edges, by, |column| mask[column] = 0);
                    }
                }
            }
            Ok(())
        })?;
        Ok(mask)
    }

    /// The shared negatives that replace `end`.
    pub(crate) fn columns(&self, end: End) -> Result<Columns> {
        let mut sorted = Vec::new();
        for slot in (0..self.width).filter(|&slot| self.end(slot) == end && self.nodes[slot] >= 0) {
            memory::push(&mut sorted, (self.nodes[slot].index(), slot))?;
        }
        sort(&mut sorted)?;
        let mut filter = memory::filled((FILTER_ROOM * sorted.len()).next_power_of_two(), false)?;
        let bits = filter.len() - 1;
        sorted.iter().for_each(|(node, _)| filter[node & bits] = true);
        Ok(Columns { sorted, filter })
    }

    /// Appends the target and the column of each of these shared negatives that `partners` links
    /// to its target's `kept` end, unless it is masked.
    pub(crate) fn find_linked(
        &self,
        columns: &Columns,
        (kept, partners): (&[i64], &Partners),
        found: &mut Vec<(usize, usize)>,
    ) -> Result<()> {
        let mut pace = Pace::default();
        for (row, (node, mask)) in kept.iter().zip(self.mask.chunks(self.width)).enumerate() {
            pace.advance(self.width)?;
            memory::reserve(found, self.width)?;
            partners.prefetch(&kept[row..]);
            columns.for_each_linked(partners.row(node.index()), i64::MAX, |column| {
                if mask[column] != 0 {
                    found.push((row, column));
                }
            });
        }
        Ok(())
    }
}

fn end_of(is_source: u8) -> End {
    if is_source == 0 { End::Destination } else { End::Source }
}

fn are_filled(nodes: &[i64]) -> Result<Buffer<u8>> {
    let mut mask = Buffer::new(nodes.len())?;
    parallel::zip_chunks(nodes, &mut mask, |_, nodes, mask| {
        mask.iter_mut().zip(nodes).for_each(|(out, &node)| *out = u8::from(node >= 0));
        Ok(())
    })?;
    Ok(mask)
}

/// [`Slots::is_source`]. If both ends are replaced, the first half of a row has destinations and
/// the second half sources. A coin decides a slot in the very middle.
fn choose_ends(
    ends: &Replacements<'_>,
    (rows, width): (usize, usize),
    key: Key,
) -> Result<Buffer<u8>> {
    let (mut is_source, mut pace) = (Buffer::zeroed(rows * width)?, Pace::default());
    for (row, flags) in is_source.chunks_mut(width).enumerate().filter(|_| ends[0].is_some()) {
        pace.advance(width)?;
        let coin = key.child(COINS).stream(row as u64).below(2);
        let destinations = if ends[1].is_some() { (width + coin) / 2 } else { 0 };
        flags[destinations..].fill(1);
    }
    Ok(is_source)
}

/// Finds the columns of some shared negatives by their nodes.
pub(crate) struct Columns {
    /// Each node and its column.
    sorted: Vec<(usize, usize)>,
    /// Whether some node has these low bits. It turns most others down without a search.
    filter: Vec<bool>,
}

impl Columns {
    pub(crate) fn is_empty(&self) -> bool {
        self.sorted.is_empty()
    }

    fn of(&self, node: usize) -> impl Iterator<Item = usize> {
        let rest = &self.sorted[self.sorted.partition_point(|it| it.0 < node)..];
        rest.iter().take_while(move |it| it.0 == node).map(|it| it.1)
    }

    /// Visits, once, each column whose node has one of the `edges` by the time `by`.
    fn for_each_linked(&self, edges: Row<'_>, by: i64, mut visit: impl FnMut(usize)) {
        if edges.partners.len() > SEARCH_COST * self.sorted.len() {
            let is_linked = |node| edges.first_time(node).is_some_and(|time| time <= by);
            return self.sorted.iter().filter(|it| is_linked(it.0)).for_each(|it| visit(it.1));
        }
        let (filter, bits) = (&self.filter[..], self.filter.len() - 1);
        for (edge, partner) in edges.partners.iter().enumerate() {
            let is_first = || edge == 0 || edges.partners[edge - 1] != *partner;
            if filter[partner.index() & bits] && is_first() && edges.time(edge) <= by {
                self.of(partner.index()).for_each(&mut visit);
            }
        }
    }
}
