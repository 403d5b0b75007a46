//! One hop across the parts: a round of requests and a round of replies.
//!
//! A request has all that a draw depends on besides the node's edges: the caller's key, each node's
//! place in the hop's list, the times that it may see and the pairs that are hidden from it. So the
//! owner draws what a single process would have, and keeps nothing between two hops.

use indexmap::IndexSet;

use super::exchange::{Link, Reader};
use super::hidden::{Hidden, Received};
use super::message::Message;
use super::owners::Routes;
use crate::cpu::events::Dated;
use crate::cpu::hops::{HopNodes, InEdges, Sampling, SourceTimes};
use crate::cpu::rows::Taken;
use crate::neighbor::request::Request;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::memory::Buffer;
use crate::runtime::parallel;
use crate::runtime::rng::Key;
use crate::runtime::tensor::Array;

pub(super) struct Hop<'a, O, I> {
    pub(super) link: &'a Link<'a>,
    pub(super) request: &'a Request<'a>,
    pub(super) sampling: &'a Sampling<'a, O, I>,
    pub(super) hidden: &'a Hidden<'a>,
    /// Whether each node has bounds of its own, and each edge comes back with its time.
    pub(super) is_dated: bool,
}

/// One part's nodes of one type.
struct Asked<'a> {
    rows: Buffer<i64>,
    places: Ids<'a>,
    seed_index: Ids<'a>,
    bounds: Buffer<i64>,
}

impl<O: Id, I: Id> Hop<'_, O, I> {
    /// Each relation's edges for the `rows` of each node type. The sources are not relabelled.
    pub(super) fn sample(
        &self,
        (hop, fanouts): (usize, &[usize]),
        rows: &[HopNodes<'_>],
    ) -> Result<Vec<Dated<O, I>>> {
        let mut is_wanted = vec![false; rows.len()];
        for (edges, &fanout) in self.sampling.relations.iter().zip(fanouts) {
            is_wanted[edges.destination] |= fanout > 0;
        }
        let each = self.link.part.owners.iter().zip(rows).zip(is_wanted);
        let routes = each.map(|((ranks, rows), is_wanted)| {
            ranks.route(if is_wanted { rows.nodes } else { Ids::I64(&[]) })
        });
        let routes = routes.collect::<Result<Vec<_>>>()?;
        let replies = self.link.ask(
            |part, out| self.write(part, (rows, &routes), out),
            |request, out| self.serve((hop, fanouts), request, out),
        )?;
        replies.read(|mut readers| {
            let merge = |(edges, &fanout): (&InEdges<'_, O, I>, &usize)| {
                let (count, routes) =
                    (rows[edges.destination].nodes.len(), &routes[edges.destination]);
                let readers = if fanout > 0 { &mut readers[..] } else { &mut [] };
                self.merge((count, self.is_dated && edges.times.is_some()), routes, readers)
            };
            self.sampling.relations.iter().zip(fanouts).map(merge).collect()
        })
    }

    /// For each relation, the seeds' bounds and what they see of its sources, as words.
    fn seen_by_seeds(&self) -> impl Iterator<Item = &[i64]> {
        self.sampling.relations.iter().enumerate().flat_map(|(at, edges)| {
            let ends = self.sampling.source_times.get(at).copied().flatten().map(|it| it.ends);
            edges.times.map(|(_, bounds)| bounds.as_flattened()).into_iter().chain(ends)
        })
    }

    fn write(
        &self,
        part: usize,
        (rows, routes): (&[HopNodes<'_>], &[Routes]),
        out: &mut Message,
    ) -> Result<()> {
        out.number(self.sampling.key.bits() as usize)?;
        // Most relations share their bounds, so each list goes once and is then named by position.
        let mut lists = IndexSet::new();
        for list in self.seen_by_seeds() {
            let list = if self.is_dated { &[] } else { list };
            let (at, is_new) = lists.insert_full((list.as_ptr(), list.len()));
            out.number(at)?;
            if is_new {
                out.list(Ids::I64(list))?;
            }
        }
        self.hidden.write(part, out)?;

        let goes_by_seed = self.sampling.options.disjoint
            && (self.request.options.time.is_some() || !self.hidden.is_empty());
        for (rows, (nodes, places)) in rows.iter().zip(routes.iter().map(|it| it.to(part))) {
            out.list(Ids::I64(nodes))?;
            out.picked(places, |at| rows.places.map_or(at as i64, |own| own.get(at)))?;
            let has_seeds = goes_by_seed && rows.seed_index.len() > 0;
            out.picked(if has_seeds { places } else { &[] }, |at| rows.seed_index.get(at))?;
            if let Some(bounds) = rows.bounds.filter(|_| self.is_dated) {
                let word = |at: usize| bounds[places[at / 2].index()][at % 2];
                out.list(Ids::I64(&id::tabulate(2 * places.len(), word)?))?;
            }
        }
        Ok(())
    }

    /// Samples for one part's request. For each relation with a fanout, the reply has each node's
    /// count, the sources and the edge ids; and then any times and scales.
    fn serve(
        &self,
        (hop, fanouts): (usize, &[usize]),
        request: &mut Reader<'_>,
        out: &mut Message,
    ) -> Result<()> {
        let (key, mut lists, mut chosen) =
            (Key::from_bits(request.number()? as u64), Vec::new(), Vec::new());
        for _ in self.seen_by_seeds() {
            chosen.push(request.number()?);
            if chosen.last() >= Some(&lists.len()) {
                lists.push(request.list()?.convert::<i64>()?);
            }
        }
        let mut hidden = Received::read(self.link.part, self.request, request)?;
        let mut asked = Vec::new();
        for ranks in &self.link.part.owners {
            let rows = ranks.rows(request.list()?)?;
            let (places, seed_index) = (request.list_of(rows.len())?, request.list()?);
            let bounds =
                if self.is_dated { request.list_of(2 * rows.len())? } else { Ids::I64(&[]) };
            asked.push(Asked { rows, places, seed_index, bounds: bounds.convert()? });
        }

        // The same rows, as the other part's seeds see them.
        let mut chosen = chosen.into_iter().map(|at| lists.get(at).map_or(&[][..], |list| list));
        let mut theirs = Sampling {
            relations: Vec::new(),
            source_times: Vec::new(),
            num_nodes: self.sampling.num_nodes.clone(),
            options: self.sampling.options,
            key,
        };
        for (at, edges) in self.sampling.relations.iter().enumerate() {
            let mut next = || chosen.next().unwrap_or_default();
            let times = edges.times.map(|(keys, _)| (keys, next().as_chunks().0));
            let sources = self.sampling.source_times.get(at).copied().flatten();
            theirs.source_times.push(sources.map(|it| SourceTimes { ends: next(), ..it }));
            let is_read = fanouts[at] > 0 && !asked[edges.destination].rows.is_empty();
            let holes = if is_read { hidden.edges(self.hidden, at, edges)? } else { None };
            theirs.relations.push(InEdges { times, holes, ..*edges });
        }

        for (at, &fanout) in fanouts.iter().enumerate().filter(|it| *it.1 > 0) {
            let Asked { rows, places, seed_index, bounds } =
                &asked[theirs.relations[at].destination];
            let bounds = self.is_dated.then(|| bounds.as_chunks().0);
            let listed = HopNodes {
                places: Some(*places),
                bounds,
                ..HopNodes::new(Ids::I64(rows), *seed_index)
            };
            let (mut taken, times) = match self.is_dated {
                true => theirs.dated_sample(key, (hop, at), listed, fanout)?,
                false => (theirs.sample(key, (hop, at), listed, fanout, None)?, None),
            };
            if theirs.relations[at].edge_ids.is_none() {
                self.shift_ids(at, rows, &mut taken)?;
            }
            let indptr = &taken.indptr[..];
            out.list(Ids::I64(&id::tabulate(rows.len(), |row| {
                indptr[row + 1].wide() - indptr[row].wide()
            })?))?;
            out.list(I::ids(&taken.indices))?;
            out.list(O::ids(&taken.ids))?;
            times.iter().try_for_each(|times| out.list(Ids::I64(times)))?;
            taken.scales.iter().try_for_each(|it| out.list(Ids::I32(bytemuck::cast_slice(it))))?;
        }
        Ok(())
    }

    /// Turns positions in this part into positions in the whole graph, which are the edges' ids.
    fn shift_ids(&self, edge_type: usize, rows: &[i64], taken: &mut Taken<O, I>) -> Result<()> {
        let Some(origins) = &self.link.part.whole[edge_type].1 else { return Ok(()) };
        let (array, indptr) =
            (Array::vector("origins", origins)?, self.sampling.relations[edge_type].indptr);
        array.ensure_len(indptr.len() - 1, "rows")?;
        let (origins, ids) = (array.ids()?, &mut taken.ids[..]);
        for (&row, ends) in rows.iter().zip(taken.indptr.windows(2)) {
            let shift = origins.get(row.index()).wrapping_sub(indptr[row.index()].wide());
            let ids = &mut ids[ends[0].index()..ends[1].index()];
            ids.iter_mut().for_each(|id| *id = O::of(id.wide().wrapping_add(shift) as usize));
        }
        Ok(())
    }

    /// Reads one relation's replies, and puts the edges of each of `count` nodes back in its place.
    fn merge(
        &self,
        (count, has_times): (usize, bool),
        routes: &Routes,
        readers: &mut [Reader<'_>],
    ) -> Result<Dated<O, I>> {
        let (mut sizes, mut totals) = (Buffer::<usize>::zeroed(count + 1)?, Vec::new());
        let offsets = &mut sizes[..];
        for (part, reader) in readers.iter_mut().enumerate() {
            let places = routes.to(part).1;
            let (counts, mut total) = (reader.list_of(places.len())?, 0_usize);
            for (at, place) in places.iter().enumerate() {
                offsets[place.index() + 1] = counts.get(at) as usize;
                total = total.saturating_add(counts.get(at) as usize);
            }
            ensure!(total < 1 << 48, "the reply of rank {part} does not add up");
            totals.push(total);
        }
        (1..offsets.len()).for_each(|at| offsets[at] += offsets[at - 1]);
        O::ensure_holds(offsets[count], "sampled edges")?;
        let mut lists = Lists { offsets, routes, readers, totals };
        let (indices, ids) = (lists.next()?, lists.next()?);
        let times = has_times.then(|| lists.next()).transpose()?;
        let scales = self.sampling.options.edge_scale.then(|| lists.next::<i32>()).transpose()?;
        let indptr = id::tabulate(count + 1, |at| O::of(offsets[at]))?;
        Ok((Taken { indptr, indices, ids, scales: scales.map(Buffer::cast) }, times))
    }
}

/// The lists that have a value for each edge, in all the parts' replies.
struct Lists<'a, 'b> {
    offsets: &'a [usize],
    routes: &'a Routes,
    readers: &'a mut [Reader<'b>],
    totals: Vec<usize>,
}

impl Lists<'_, '_> {
    /// The next list of each part, merged in the order of the rows.
    fn next<T: Id>(&mut self) -> Result<Buffer<T>> {
        let (offsets, mut merged) =
            (self.offsets, Buffer::new(self.offsets[self.offsets.len() - 1])?);
        let out = &mut merged[..];
        for (part, (reader, &total)) in self.readers.iter_mut().zip(&self.totals).enumerate() {
            parallel::check_interrupt()?;
            let values = reader.list_of(total)?;
            with_ids!(|values| {
                let mut values = values.iter();
                for place in self.routes.to(part).1 {
                    let row = &mut out[offsets[place.index()]..offsets[place.index() + 1]];
                    row.iter_mut().zip(&mut values).for_each(|(out, it)| *out = T::of(it.index()));
                }
            });
        }
        Ok(merged)
    }
}
