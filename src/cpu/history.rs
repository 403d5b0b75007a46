//! Each node's events before its time, in rows of one length.

use std::ops::Range;

use super::hops::Sampling;
use super::period::{LANES, of_row};
use super::run_draws::{Asked, Draw, Drawn, Space};
use super::runs::{Bounds, NOTHING, Run, for_each_loaded};
use super::time::Lookback;
use crate::runtime::error::{Result, error};
use crate::runtime::id::Id;
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, carve};
use crate::runtime::rng::Key;
use crate::runtime::simd::vectorized;

/// One hop. Each group of a parent's events is padded at the front with -1, and its times with 0.
pub(crate) struct Events<O, I> {
    pub(crate) nodes: Buffer<I>,
    pub(crate) edge_ids: Buffer<O>,
    /// As keys.
    pub(crate) times: Buffer<i64>,
    /// These two are empty unless types were asked for.
    pub(crate) node_types: Buffer<I>,
    pub(crate) edge_types: Buffer<I>,
}

/// One task's part of [`Events`].
struct Groups<'a, O, I> {
    nodes: &'a mut [I],
    edge_ids: &'a mut [O],
    times: &'a mut [i64],
    types: [&'a mut [I]; 2],
}

/// Gives the node type of each of a hop's parents, and what is asked of it.
pub(crate) type Parents<'a> = &'a (dyn Fn(usize) -> (usize, Asked) + Sync);

pub(crate) struct Histories<'a, O, I> {
    pub(crate) sampling: &'a Sampling<'a, O, I>,
    pub(crate) lookback: Lookback,
    /// If types are wanted: for each relation, the edge type to report.
    pub(crate) edge_types: Option<&'a [usize]>,
}

impl<O: Id, I: Id> Histories<'_, O, I> {
    /// `seeds` are valid, and have their node types. `bounds` has a pair for each, or one for all.
    /// `draw` makes one hop, from its number and fanout and from the number of its parents.
    pub(crate) fn hops(
        &self,
        seeds: &[(usize, usize)],
        bounds: &[Bounds],
        fanouts: &[usize],
        mut draw: impl FnMut((usize, usize), usize, Parents<'_>) -> Result<Events<O, I>>,
    ) -> Result<Vec<Events<O, I>>> {
        let too_many = || error!(Memory, "the histories would have 2^63 events or more");
        let (mut len, mut total) = (seeds.len(), 0_usize);
        for &fanout in fanouts {
            len = len.checked_mul(fanout).ok_or_else(too_many)?;
            total = total.saturating_add(len);
        }
        memory::ensure_available(total.saturating_mul(size_of::<O>() + size_of::<I>() + 8))?;

        let mut hops: Vec<Events<O, I>> = Vec::new();
        for (hop, &fanout) in fanouts.iter().enumerate() {
            let events = match hops.last() {
                None => draw((hop, fanout), seeds.len(), &|stream| {
                    let (node_type, node) = seeds[stream];
                    (node_type, Asked { node, bounds: of_row(bounds, None, stream), stream })
                }),
                Some(Events { nodes, times, node_types, .. }) => {
                    let (nodes, times, types) = (&nodes[..], &times[..], &node_types[..]);
                    draw((hop, fanout), nodes.len(), &|stream| match nodes[stream].wide() {
                        ..0 => (0, Asked { node: 0, bounds: NOTHING, stream }),
                        node => {
                            let node_type = types.get(stream).map_or(0, |it| it.index());
                            let bounds = self.lookback.before(times[stream]);
                            (node_type, Asked { node: node as usize, bounds, stream })
                        }
                    })
                }
            };
            memory::push(&mut hops, events?)?;
        }
        Ok(hops)
    }

    /// For each node type, the runs that hold its events.
    pub(crate) fn runs(&self) -> Vec<Vec<Run<'_>>> {
        // An edge with no time is no event.
        let mut runs = vec![Vec::new(); self.sampling.num_nodes.len()];
        for (at, edges) in
            self.sampling.relations.iter().enumerate().filter(|it| it.1.times.is_some())
        {
            runs[edges.destination].extend(self.sampling.runs(at));
        }
        // Ties go by type before id. Ids of two types would change places when a later edge is
        // removed.
        if let Some(edge_types) = self.edge_types {
            runs.iter_mut().for_each(|runs| runs.sort_by_key(|run| edge_types[run.relation]));
        }
        runs
    }

    /// Room for `len` events, whose values are not set.
    pub(crate) fn room(&self, len: usize) -> Result<Events<O, I>> {
        let typed = usize::from(self.edge_types.is_some());
        Ok(Events {
            nodes: Buffer::new(len)?,
            edge_ids: Buffer::new(len)?,
            times: Buffer::new(len)?,
            node_types: Buffer::new(len * typed)?,
            edge_types: Buffer::new(len * typed)?,
        })
    }

    /// One hop from `count` parents. `key` is the key of the whole call.
    pub(crate) fn hop(
        &self,
        (key, runs): (Key, &[Vec<Run<'_>>]),
        (hop, fanout): (usize, usize),
        count: usize,
        parent: Parents<'_>,
    ) -> Result<Events<O, I>> {
        let (mut events, typed) =
            (self.room(count * fanout)?, usize::from(self.edge_types.is_some()));
        let mut left = Groups {
            nodes: &mut events.nodes[..],
            edge_ids: &mut events.edge_ids[..],
            times: &mut events.times[..],
            types: [&mut events.node_types[..], &mut events.edge_types[..]],
        };
        let tasks = (0..if fanout > 0 { count } else { 0 }).step_by(LANES).map(|first| {
            let len = LANES.min(count - first) * fanout;
            let groups = Groups {
                nodes: carve(&mut left.nodes, len),
                edge_ids: carve(&mut left.edge_ids, len),
                times: carve(&mut left.times, len),
                types: left.types.each_mut().map(|left| carve(left, len * typed)),
            };
            (first..count.min(first + LANES), groups)
        });
        let (options, key) = (self.sampling.options, key.child(hop as u64));
        type Scratch = (Space, Drawn, Vec<(usize, Asked, usize)>);
        parallel::for_each_with(tasks, |(space, drawn, listed): &mut Scratch, (rows, mut out)| {
            listed.clear();
            listed.extend(rows.clone().map(|row| {
                let (node_type, asked) = parent(row);
                (node_type, asked, row - rows.start)
            }));
            listed.retain(|(_, asked, _)| asked.bounds != NOTHING);
            if runs.len() > 1 {
                listed.sort_by_key(|(node_type, ..)| *node_type);
            }
            out.pad()?;
            for alike in listed.chunk_by(|a, b| a.0 == b.0) {
                let (latest, replace, runs) = (options.latest, options.replace, &runs[alike[0].0]);
                let draw = Draw { runs, fanout, latest, replace, sorts: true, key };
                drawn.pieces.clear();
                drawn.counts.clear();
                draw.rows(0..alike.len(), &|nth| alike[nth].1, space, drawn)?;
                let groups = alike.iter().zip(&drawn.counts).map(|((.., group), count)| {
                    let end = (group + 1) * fanout;
                    end - count..end
                });
                vectorized(
                    #[inline(always)]
                    || self.write(runs, drawn, groups, &mut out),
                );
            }
            Ok(())
        })?;
        Ok(events)
    }

    /// Puts the edges that were drawn into the places of their `groups`.
    #[inline(always)]
    fn write(
        &self,
        runs: &[Run<'_>],
        drawn: &Drawn,
        groups: impl Iterator<Item = Range<usize>>,
        out: &mut Groups<'_, O, I>,
    ) {
        let (mut groups, mut left) = (groups.filter(|places| !places.is_empty()), 0..0);
        for_each_loaded(
            runs,
            &drawn.pieces,
            #[inline(always)]
            |run, span| {
                if left.is_empty() {
                    left = groups.next().expect("the pieces add up to the counts");
                }
                let places = left.start..left.start + span.len();
                left.start = places.end;
                run.read(span, &mut out.nodes[places.clone()], &mut out.edge_ids[places.clone()]);
                run.read_times(span, &mut out.times[places.clone()]);
                if let Some(edge_types) = self.edge_types {
                    let types =
                        [self.sampling.relations[run.relation].source, edge_types[run.relation]];
                    out.types
                        .iter_mut()
                        .zip(types)
                        .for_each(|(out, it)| out[places.clone()].fill(I::of(it)));
                }
            },
        );
    }
}

impl<O: Id, I: Id> Events<O, I> {
    /// Makes every place padding.
    pub(crate) fn pad(&mut self) -> Result<()> {
        let Self { nodes, edge_ids, times, node_types, edge_types } = self;
        Groups { nodes, edge_ids, times, types: [node_types, edge_types] }.pad()
    }
}

impl<O: Id, I: Id> Groups<'_, O, I> {
    fn pad(&mut self) -> Result<()> {
        let [node_types, edge_types] = &mut self.types;
        for ids in [&mut self.nodes, node_types, edge_types] {
            parallel::fill_in_pieces(ids, I::of(usize::MAX))?;
        }
        parallel::fill_in_pieces(self.edge_ids, O::of(usize::MAX))?;
        parallel::fill_in_pieces(self.times, 0)
    }
}
