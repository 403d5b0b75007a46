//! One hop through [`Draw`], and hops in which each node has the time of the edge that led to it.

use super::hops::{Frontier, HopNodes, Hops, Sampling, hop_key};
use super::period::of_row;
use super::rows::{Plan, Taken};
use super::run_draws::{Asked, Draw, Drawn};
use super::runs::{Bounds, Piece, Run};
use super::{csr, time};
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, carve, in_pieces};
use crate::runtime::rng::Key;
use crate::runtime::simd::prefetch_far;

/// Rows per task.
const CHUNK: usize = 128;
/// The bounds of a row in a relation that has no times.
pub(crate) const ALWAYS: Bounds = [i64::MIN, i64::MAX];

/// Some edges, and maybe the keys of their times.
pub(crate) type Dated<O, I> = (Taken<O, I>, Option<Buffer<i64>>);

impl<O: Id, I: Id> Sampling<'_, O, I> {
    /// The bounds of the seeds in the first relation that has dated edges.
    pub(crate) fn seed_bounds(&self) -> &[Bounds] {
        let filled = self
            .relations
            .iter()
            .filter(|it| !it.indices.is_empty() || it.recent.is_some_and(|it| !it.is_empty()));
        filled.filter_map(|edges| edges.times).next().map_or(&[ALWAYS], |(_, bounds)| bounds)
    }

    /// As [`Self::sample`], without relabelling. If `wants_times` and the relation has times, it
    /// also gives the key of each edge's.
    pub(crate) fn events(
        &self,
        key: Key,
        (hop, relation): (usize, usize),
        rows: HopNodes<'_>,
        (fanout, wants_times): (usize, bool),
    ) -> Result<Dated<O, I>> {
        let (edges, runs) = (&self.relations[relation], self.runs(relation));
        let mut drawn = memory::filled(rows.nodes.len().div_ceil(CHUNK), Drawn::default())?;
        let chunk = |task: usize| task * CHUNK..rows.nodes.len().min((task + 1) * CHUNK);
        let is_filtered =
            edges.weights.is_some() || edges.holes.is_some() || runs[0].late_sources.is_some();
        if is_filtered || self.options.labor {
            let taken = self.with_sampler(key, (hop, relation), rows, fanout, |sampler| {
                Plan::new(self.offsets(relation), ("seeds", rows.nodes), sampler)?
                    .fill::<i64, I>(None, None)
            })?;
            for (task, Drawn { pieces, counts }) in drawn.iter_mut().enumerate() {
                let end = |row: usize| taken.indptr[row].index();
                let positions = end(chunk(task).start)..end(chunk(task).end);
                memory::extend(counts, chunk(task), |row| end(row + 1) - end(row))?;
                memory::extend(pieces, positions, |at| Piece::one(0, taken.ids[at].index()))?;
            }
        } else {
            let types = (self.relations.len(), self.num_nodes.len());
            let draw = Draw {
                runs: &runs,
                fanout,
                latest: self.options.latest && edges.times.is_some(),
                replace: self.options.replace,
                sorts: false,
                key: hop_key(key, false, (hop, relation, edges.source), types),
            };
            if self.options.replace && fanout < usize::MAX {
                memory::ensure_available(
                    fanout.saturating_mul(rows.nodes.len()).saturating_mul(40),
                )?;
            }
            let asked = |row: usize| Asked {
                node: rows.nodes.get(row) as usize,
                bounds: match (edges.times, rows.bounds) {
                    (None, _) => ALWAYS,
                    (_, Some(own)) => own[row],
                    (Some((_, by_seed)), None) => of_row(by_seed, Some(rows.seed_index), row),
                },
                stream: rows.places.map_or(row, |places| places.get(row) as usize),
            };
            parallel::for_each_with(drawn.iter_mut().enumerate(), |space, (task, drawn)| {
                draw.rows(chunk(task), &asked, space, drawn)
            })?;
        }
        read(&runs, &drawn, rows.nodes.len(), wants_times && edges.times.is_some())
    }

    /// [`Self::events`] with their times, and with their scales if those are asked for.
    pub(crate) fn dated_sample(
        &self,
        key: Key,
        at: (usize, usize),
        rows: HopNodes<'_>,
        fanout: usize,
    ) -> Result<Dated<O, I>> {
        let (mut taken, times) = self.events(key, at, rows, (fanout, true))?;
        self.add_scales(key, at, rows, fanout, &mut taken).map(|()| (taken, times))
    }

    /// Runs `count` hops, with a new copy of a node for each edge that reaches it. `bounds` are
    /// those of the seeds, counted through the node types, or one pair for all. `sample` gets a
    /// hop's number and its nodes by type, and returns each relation's edges.
    pub(crate) fn hops_by_edge_time(
        &self,
        (seeds, bounds): (Vec<Buffer<I>>, &[Bounds]),
        (count, frontier, clock): (usize, Frontier, time::Lookback),
        mut sample: impl FnMut(usize, &[HopNodes<'_>]) -> Result<Vec<Dated<O, I>>>,
    ) -> Result<Hops<O, I>> {
        let (mut types, mut first) = (Vec::new(), 0);
        for nodes in seeds {
            I::ensure_holds(first + nodes.len(), "seeds")?;
            let seeds = id::tabulate(nodes.len(), |at| I::of(first + at))?;
            let mut own = Buffer::new(nodes.len())?;
            (first..).zip(&mut *own).for_each(|(seed, out)| *out = of_row(bounds, None, seed));
            first += nodes.len();
            types.push(Copies { nodes, seeds, bounds: own });
        }
        let counts = |types: &[Copies<I>]| Vec::from_iter(types.iter().map(|it| it.nodes.len()));
        let (mut num_visited, mut edges) = (vec![counts(&types)], Vec::new());
        for hop in 0..count {
            let rows = types.iter().enumerate().map(|(at, Copies { nodes, seeds, bounds })| {
                let listed = frontier.range(&num_visited, hop, at);
                HopNodes {
                    bounds: Some(&bounds[listed.clone()]),
                    ..HopNodes::new(I::ids(&nodes[listed.clone()]), I::ids(&seeds[listed]))
                }
            });
            let (drawn, mut sampled) = (sample(hop, &rows.collect::<Vec<_>>())?, Vec::new());
            for (relation, (mut taken, times)) in self.relations.iter().zip(drawn) {
                parallel::check_interrupt()?;
                let listed = frontier.range(&num_visited, hop, relation.destination);
                let Copies { seeds, bounds, .. } = &types[relation.destination];
                let (seeds, bounds) = (&seeds[listed.clone()], &bounds[listed]);
                I::ids(&taken.indices).ensure_below(
                    "the sources",
                    self.num_nodes[relation.source],
                    "nodes",
                )?;

                let mut new = Copies {
                    seeds: Buffer::new(taken.len())?,
                    bounds: Buffer::new(taken.len())?,
                    nodes: std::mem::take(&mut taken.indices),
                };
                csr::expand_into(&taken.indptr, &mut new.seeds, |row| seeds[row])?;
                match times {
                    // An edge with no time passes on that of its parent.
                    None => csr::expand_into(&taken.indptr, &mut new.bounds, |row| bounds[row])?,
                    Some(times) => {
                        parallel::zip_chunks(&times, &mut new.bounds, |_, times, out| {
                            out.iter_mut()
                                .zip(times)
                                .for_each(|(out, &time)| *out = clock.before(time));
                            Ok(())
                        })?
                    }
                }
                let known = types[relation.source].nodes.len();
                I::ensure_holds(known + taken.len(), "sampled nodes")?;
                taken.indices = id::tabulate(taken.len(), |at| I::of(known + at))?;
                types[relation.source].append(&new)?;
                sampled.push(taken);
            }
            memory::push(&mut num_visited, counts(&types))?;
            memory::push(&mut edges, sampled)?;
        }
        let (nodes, seeds) = types.into_iter().map(|it| (it.nodes, it.seeds)).unzip();
        Ok(Hops { nodes, seed_index: Some(seeds), num_visited, edges })
    }
}

/// The copies of one type's nodes, each with its seed and with what it may see.
struct Copies<I> {
    nodes: Buffer<I>,
    seeds: Buffer<I>,
    bounds: Buffer<Bounds>,
}

impl<I: Id> Copies<I> {
    fn append(&mut self, more: &Self) -> Result<()> {
        self.nodes.append(&more.nodes)?;
        self.seeds.append(&more.seeds)?;
        self.bounds.append(&more.bounds)
    }
}

/// The edges that were drawn from one relation's `runs` for `num_rows` rows, in tasks of [`CHUNK`].
fn read<O: Id, I: Id>(
    runs: &[Run<'_>],
    drawn: &[Drawn],
    num_rows: usize,
    has_times: bool,
) -> Result<Dated<O, I>> {
    let totals = memory::collect(drawn.iter().map(|it| it.counts.iter().sum::<usize>()))?;
    let total = totals.iter().sum::<usize>();
    O::ensure_holds(total, "sampled edges")?;
    let mut indptr = Buffer::<O>::new(num_rows + 1)?;
    let (mut indices, mut ids) = (Buffer::new(total)?, Buffer::new(total)?);
    let mut times = Buffer::new(total * usize::from(has_times))?;
    indptr[0] = O::of(0);
    let (mut left, mut before) = ((&mut indices[..], &mut ids[..], &mut times[..]), 0);
    let tasks = drawn.iter().zip(totals).zip(indptr[1..].chunks_mut(CHUNK));
    let tasks = tasks.map(|((drawn, total), ends)| {
        before += total;
        let times = carve(&mut left.2, total * usize::from(has_times));
        (drawn, before - total, ends, carve(&mut left.0, total), carve(&mut left.1, total), times)
    });
    let arrays: Vec<(&[I], Option<&[O]>)> =
        runs.iter().map(|run| (as_own(run.sources), run.ids.map(as_own))).collect();
    parallel::for_each_with(
        tasks,
        |listed: &mut Vec<(usize, usize)>, (drawn, mut end, ends, sources, ids, mut times)| {
            for (out, count) in ends.iter_mut().zip(&drawn.counts) {
                end += count;
                *out = O::of(end);
            }
            // Most pieces are single edges, so they are listed first. The loops after that do not
            // branch.
            listed.clear();
            memory::reserve(listed, sources.len())?;
            for &Piece { run, span } in &drawn.pieces {
                listed.push((run, span.start));
                listed.extend(span.range().skip(1).map(|position| (run, position)));
            }
            if has_times {
                for &Piece { run, span } in &drawn.pieces {
                    runs[run].read_times(span, carve(&mut times, span.len()));
                }
            }
            in_pieces(0..listed.len(), |some| {
                let listed = &mut listed[some.clone()];
                if let Some(order) = runs[0].order {
                    with_ids!(|order| gather(
                        listed,
                        |(run, at)| prefetch_far(order, if run == 0 { at } else { 0 }),
                        |_, (run, at)| {
                            if *run == 0 {
                                *at = order[*at].index();
                            }
                        }
                    ));
                }
                let (sources, ids) = (&mut sources[some.clone()], &mut ids[some]);
                let load = |(run, at): (usize, usize)| {
                    prefetch_far(arrays[run].0, at);
                    arrays[run].1.inspect(|ids| prefetch_far(ids, at));
                };
                gather(listed, load, |nth, &mut (run, at)| {
                    sources[nth] = arrays[run].0[at];
                    ids[nth] = arrays[run].1.map_or(O::of(at), |ids| ids[at]);
                });
                Ok(())
            })
        },
    )?;
    Ok((Taken { indptr, indices, ids, scales: None }, has_times.then_some(times)))
}

/// Ids that are known to have the width `T`.
fn as_own<T: Id>(ids: Ids<'_>) -> &[T] {
    with_ids!(|ids| bytemuck::cast_slice(ids))
}

/// Calls `read` with each place and its number, some time after `load`.
#[inline(always)]
fn gather<T: Copy>(places: &mut [T], load: impl Fn(T), mut read: impl FnMut(usize, &mut T)) {
    const AHEAD: usize = 48;

    places.iter().take(AHEAD).for_each(|&place| load(place));
    for nth in 0..places.len() {
        places.get(nth + AHEAD).inspect(|&&place| load(place));
        read(nth, &mut places[nth]);
    }
}
