//! Neighbour sampling across the parts: a round of requests and a round of replies for each hop.
//!
//! A request has the caller's key and each node's place in the hop's list, which is all that a draw
//! depends on besides the node's edges. So the owner draws what a single process would have.

use tch::Tensor;

use super::Part;
use super::exchange::{Exchange, Inbox, Link, Outbox, room};
use super::owners::Routes;
use crate::cpu::hops::{Frontier, HopNodes, HopOptions, Hops, Sampling};
use crate::cpu::rows::Taken;
use crate::cpu::visited::Visited;
use crate::graph::direction::Direction;
use crate::graph::with_widths;
use crate::neighbor::options::SampleOptions;
use crate::neighbor::results::{TypedBlocks, TypedSubgraph};
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::{Id, Ids, with_ids};
use crate::runtime::memory::Buffer;
use crate::runtime::rng::Key;
use crate::runtime::tensor::{Array, TensorId};

type Seeds<'a> = &'a [Option<&'a Tensor>];

impl Part {
    /// The whole graph's [`typed_sample_blocks`](crate::Graph::typed_sample_blocks), without times
    /// or exclusions.
    pub fn sample_blocks(
        &self,
        exchange: &dyn Exchange,
        seeds: Seeds<'_>,
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedBlocks> {
        let call = Call { part: self, exchange, seeds, fanouts, options };
        with_widths!(self.graph, call.blocks())
    }

    /// Likewise, [`typed_sample_subgraph`](crate::Graph::typed_sample_subgraph).
    pub fn sample_subgraph(
        &self,
        exchange: &dyn Exchange,
        seeds: Seeds<'_>,
        fanouts: &[Vec<i64>],
        options: &SampleOptions,
    ) -> Result<TypedSubgraph> {
        let call = Call { part: self, exchange, seeds, fanouts, options };
        with_widths!(self.graph, call.subgraph())
    }

    /// Names a bad weight's edge by its id in the whole graph, where a part keeps only `origins`.
    fn ensure_weights(&self, options: &SampleOptions) -> Result<()> {
        let Some(name) = &options.weight else { return Ok(()) };
        for (edges, (_, origins)) in self.graph.relations.iter().zip(&self.whole) {
            let has_bad =
                edges.attributes.contains_key(name) && edges.ensure_weights(name).is_err();
            let Some(origins) = origins.as_ref().filter(|_| has_bad) else { continue };
            // These checks come first, since ATen would read a freed storage without noticing.
            let destinations = edges.destinations()?;
            Array::vector("origins", origins)?.ensure_len(edges.num_destinations, "rows")?;
            let shifts = origins.f_sub(&edges.indptr.f_slice(0, 0, -1, 1)?)?;
            let positions = ids::range_beside(origins, 0..edges.num_edges, shifts.f_kind()?)?;
            let ids = index_select(&shifts, &destinations)?.f_add(&positions)?;
            edges.with_ids(ids)?.ensure_weights(name)?;
        }
        Ok(())
    }

    /// How many bytes an id takes in a message: 4 whenever the graph allows.
    pub(super) fn id_size(&self) -> usize {
        let most = self.node_counts().into_iter().chain(self.edge_counts()).max();
        if most > Some(i32::MAX.into()) { 8 } else { 4 }
    }
}

struct Call<'a> {
    part: &'a Part,
    exchange: &'a dyn Exchange,
    seeds: Seeds<'a>,
    fanouts: &'a [Vec<i64>],
    options: &'a SampleOptions,
}

impl Call<'_> {
    fn blocks<O: TensorId, I: TensorId>(&self) -> Result<TypedBlocks> {
        self.run::<O, I, _>(Frontier::All, |hops| TypedBlocks::of(hops, &self.part.graph.ends()))
    }

    fn subgraph<O: TensorId, I: TensorId>(&self) -> Result<TypedSubgraph> {
        self.run::<O, I, _>(Frontier::New, TypedSubgraph::of)
    }

    fn run<O: TensorId, I: TensorId, T>(
        &self,
        frontier: Frontier,
        finish: impl FnOnce(Hops<O, I>) -> Result<T>,
    ) -> Result<T> {
        let Self { part, seeds, options, .. } = *self;
        // What the ranks must agree on. `disjoint` changes only how a rank numbers its own batch.
        let shared = HopOptions { disjoint: false, ..options.for_kernels() };
        let call = ("sample", self.fanouts, shared, &options.weight);
        part.collectively(self.exchange, call, |link| {
            ensure!(
                options.time.is_none() && options.excluded.is_empty(),
                "a partitioned graph cannot be sampled with time or exclude"
            );
            ensure!(
                options.direction == Direction::In && !options.induced && !options.edge_scale,
                "a partitioned graph cannot be sampled with direction or induced, nor with \
                 edge_scale"
            );
            let (fanouts, request) =
                (part.graph.hop_fanouts(self.fanouts)?, part.graph.request(seeds, options)?);
            let hops = request.on_cpu(|sampling, seeds| {
                let seeds = seeds.into_iter().map(Ids::convert).collect::<Result<_>>()?;
                sampling.hops_by(seeds, (fanouts.len(), frontier), |hop, rows, visited| {
                    Hop { part, link, sampling, hop, fanouts: &fanouts[hop], size: part.id_size() }
                        .sample(rows, visited)
                })
            });
            let hops = hops.or_else(|error| part.ensure_weights(options).and(Err(error)));
            finish(hops.map_err(Error::index_as_invalid)?)
        })
    }
}

struct Hop<'a, O, I> {
    part: &'a Part,
    link: &'a Link<'a>,
    sampling: &'a Sampling<'a, O, I>,
    hop: usize,
    fanouts: &'a [usize],
    /// The bytes of an id in a message.
    size: usize,
}

impl<O: Id, I: Id> Hop<'_, O, I> {
    fn sample(
        &self,
        rows: &[HopNodes<'_>],
        visited: &mut [Visited<I>],
    ) -> Result<Vec<Taken<O, I>>> {
        let route = |(node_type, rows): (usize, &HopNodes<'_>)| {
            let mut relations = self.sampling.relations.iter().zip(self.fanouts);
            let is_wanted =
                relations.any(|(edges, &fanout)| edges.destination == node_type && fanout > 0);
            i32::ensure_holds(rows.nodes.len(), "nodes in one hop of a partitioned graph")?;
            self.part.owners[node_type].route(if is_wanted { rows.nodes } else { Ids::I64(&[]) })
        };
        let routes: Vec<_> = rows.iter().enumerate().map(route).collect::<Result<_>>()?;
        let requests = self.link.round(self.ask(&routes)?)?;
        let replies = self.link.round(self.serve(&requests)?)?;
        let mut sampled = self.merge(rows, &routes, &replies)?;
        for (edges, taken) in self.sampling.relations.iter().zip(&mut sampled) {
            visited[edges.source].relabel(taken, rows[edges.destination].seed_index)?;
        }
        Ok(sampled)
    }

    /// Writes the requests. Each has the key and then, for each node type, a count, the nodes and
    /// their places.
    fn ask(&self, routes: &[Routes]) -> Result<Outbox> {
        let len = |count| 8 + room(count, self.size) + room(count, 4);
        let mut outbox = self
            .link
            .outbox(|part| 8 + routes.iter().map(|it| len(it.to(part).0.len())).sum::<usize>())?;
        for (part, mut writer) in outbox.writers().enumerate() {
            writer.put(&[self.sampling.key.bits()]);
            for (nodes, places) in routes.iter().map(|routes| routes.to(part)) {
                writer.put(&[nodes.len()]);
                writer.put_list(self.size, Ids::I64(nodes));
                writer.put_list(4, Ids::I64(places));
            }
        }
        Ok(outbox)
    }

    /// Samples for the requests and writes the replies. For each relation, a reply has a total,
    /// each node's count, the sources and the edge ids.
    fn serve(&self, requests: &Inbox) -> Result<Outbox> {
        let sampled = requests.read(|readers| {
            let mut sampled = Vec::new();
            for mut reader in readers {
                let (key, mut asked) = (Key::from_bits(reader.number()? as u64), Vec::new());
                for ranks in &self.part.owners {
                    let count = reader.number()?;
                    asked.push((ranks.rows(reader.ids(self.size, count)?)?, reader.ids(4, count)?));
                }
                let relations = 0..self.fanouts.len();
                sampled.push(
                    relations.map(|at| self.draw(at, key, &asked)).collect::<Result<Vec<_>>>()?,
                );
            }
            Ok(sampled)
        })?;
        let len = |it: &Taken<O, I>| {
            8 + room(it.indptr.len() - 1, self.size) + 2 * room(it.ids.len(), self.size)
        };
        let mut outbox = self.link.outbox(|part| sampled[part].iter().map(len).sum())?;
        for (mut writer, sampled) in outbox.writers().zip(&sampled) {
            for Taken { indptr, indices, ids, .. } in sampled {
                if self.size == 4 {
                    i32::ensure_holds(ids.len(), "sampled edges from one part")?;
                }
                writer.put(&[ids.len()]);
                let counts = indptr.windows(2).map(|ends| ends[1].wide() - ends[0].wide());
                writer.put_ids(self.size, indptr.len() - 1, counts);
                writer.put_list(self.size, I::ids(indices));
                writer.put_list(self.size, O::ids(ids));
            }
        }
        Ok(outbox)
    }

    /// One relation's edges for one part's request, with the whole graph's ids.
    fn draw(
        &self,
        relation: usize,
        key: Key,
        asked: &[(Buffer<i64>, Ids<'_>)],
    ) -> Result<Taken<O, I>> {
        let edges = &self.sampling.relations[relation];
        let (rows, places) = (&asked[edges.destination].0[..], Some(asked[edges.destination].1));
        let listed = HopNodes { places, ..HopNodes::new(Ids::I64(rows), Ids::I64(&[])) };
        let mut taken = self.sampling.sample(
            key,
            (self.hop, relation),
            listed,
            self.fanouts[relation],
            None,
        )?;
        if let Some(origins) = &self.part.whole[relation].1 {
            let array = Array::vector("origins", origins)?;
            array.ensure_len(self.part.graph.relations[relation].num_destinations, "rows")?;
            let (origins, ids) = (array.ids()?, &mut taken.ids[..]);
            for (&row, ends) in rows.iter().zip(taken.indptr.windows(2)) {
                let shift =
                    origins.get(row as usize).wrapping_sub(edges.indptr[row as usize].wide());
                let ids = &mut ids[ends[0].index()..ends[1].index()];
                ids.iter_mut().for_each(|id| *id = O::of(id.wide().wrapping_add(shift) as usize));
            }
        }
        Ok(taken)
    }

    /// Puts each node's edges back in its place.
    fn merge(
        &self,
        rows: &[HopNodes<'_>],
        routes: &[Routes],
        replies: &Inbox,
    ) -> Result<Vec<Taken<O, I>>> {
        replies.read(|mut readers| {
            let mut merged = Vec::new();
            for edges in &self.sampling.relations {
                let mut sizes = Buffer::<usize>::zeroed(rows[edges.destination].nodes.len() + 1)?;
                let (offsets, mut lists) = (&mut sizes[..], Vec::new());
                for (part, reader) in readers.iter_mut().enumerate() {
                    let (places, total) = (routes[edges.destination].to(part).1, reader.number()?);
                    let counts = reader.ids(self.size, places.len())?;
                    let mut left = Some(total);
                    for (at, &place) in places.iter().enumerate() {
                        offsets[place as usize + 1] = counts.get(at) as usize;
                        left = left.and_then(|left| left.checked_sub(counts.get(at) as usize));
                    }
                    ensure!(left == Some(0), "the reply of rank {part} does not add up");
                    lists.push((
                        places,
                        reader.ids(self.size, total)?,
                        reader.ids(self.size, total)?,
                    ));
                }
                (1..offsets.len()).for_each(|at| offsets[at] += offsets[at - 1]);
                let total = offsets[offsets.len() - 1];
                O::ensure_holds(total, "sampled edges")?;
                let (mut indices, mut ids) = (Buffer::new(total)?, Buffer::new(total)?);
                for (places, sources, edge_ids) in lists {
                    crate::runtime::parallel::check_interrupt()?;
                    with_ids!(|sources| scatter(sources, places, offsets, &mut indices));
                    with_ids!(|edge_ids| scatter(edge_ids, places, offsets, &mut ids));
                }
                let indptr = crate::runtime::id::tabulate(offsets.len(), |at| O::of(offsets[at]))?;
                merged.push(Taken { indptr, indices, ids, scales: None });
            }
            Ok(merged)
        })
    }
}

/// Copies the next values to each of the rows `places` of `out`.
fn scatter<A: Id, B: Id>(values: &[A], places: &[i64], offsets: &[usize], out: &mut [B]) {
    let mut values = values.iter();
    for &place in places {
        let row = &mut out[offsets[place as usize]..offsets[place as usize + 1]];
        row.iter_mut().zip(&mut values).for_each(|(out, value)| *out = B::of(value.index()));
    }
}
