//! Histories across the parts: a round of requests and a round of replies for each hop.

use super::Part;
use super::exchange::{Exchange, Link};
use super::message::Message;
use super::sample::{Seeds, agreed};
use crate::cpu::history::{Events, Histories, Parents};
use crate::cpu::run_draws::Asked;
use crate::cpu::runs::{NOTHING, Run};
use crate::graph::with_widths;
use crate::neighbor::options::SampleOptions;
use crate::neighbor::request::Request;
use crate::runtime::error::{Error, Result};
use crate::runtime::id::{Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::rng::Key;
use crate::runtime::tensor::TensorId;
use crate::temporal::history::{self, History};

impl Part {
    /// The whole graph's [`sample_history`](crate::Graph::sample_history).
    pub fn sample_history(
        &self,
        exchange: &dyn Exchange,
        seeds: Seeds<'_>,
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<Vec<History>> {
        self.collectively(exchange, ("history", fanouts, agreed(options)), |link| {
            let (fanouts, options) = history::checked(fanouts, options)?;
            let local = link.local(&options, None)?;
            let request = Request { name: "nodes", ..local.request(seeds, &options)? };
            with_widths!(self.graph, link.histories(&request, &fanouts))
                .map_err(Error::index_as_invalid)
        })
    }
}

impl Link<'_> {
    fn histories<O: TensorId, I: TensorId>(
        &self,
        request: &Request<'_>,
        fanouts: &[usize],
    ) -> Result<Vec<History>> {
        history::draw::<O, I>(request, self.part.lookback(request)?, fanouts, |histories, seeds| {
            let (runs, bounds) =
                (histories.runs(), self.part.seed_bounds(request, histories.sampling));
            histories.hops(seeds, bounds, fanouts, |hop, count, parents| {
                self.events((histories, &runs), hop, count, parents)
            })
        })
    }

    /// [`Histories::hop`], drawn by the owners of the parents.
    fn events<O: Id, I: Id>(
        &self,
        (histories, runs): (&Histories<'_, O, I>, &[Vec<Run<'_>>]),
        (hop, fanout): (usize, usize),
        count: usize,
        parent: Parents<'_>,
    ) -> Result<Events<O, I>> {
        // For each node type: the nodes that can have events, and their positions in the hop.
        let mut listed = vec![(Vec::new(), Vec::new()); runs.len()];
        for (node_type, asked) in (0..count).map(parent).filter(|it| it.1.bounds != NOTHING) {
            memory::push(&mut listed[node_type].0, asked.node as i64)?;
            memory::push(&mut listed[node_type].1, asked.stream)?;
        }
        let routes =
            self.part.owners.iter().zip(&listed).map(|(ranks, it)| ranks.route(Ids::I64(&it.0)));
        let routes = routes.collect::<Result<Vec<_>>>()?;
        let write = |part, out: &mut Message| {
            out.number(histories.sampling.key.bits() as usize)?;
            for (routes, (_, rows)) in routes.iter().zip(&listed) {
                let (nodes, places) = routes.to(part);
                out.list(Ids::I64(nodes))?;
                out.picked(places, |at| rows[at] as i64)?;
                for side in [0, 1] {
                    out.picked(places, |at| parent(rows[at]).1.bounds[side])?;
                }
            }
            Ok(())
        };
        let replies = self.ask(write, |request, out| {
            let key = Key::from_bits(request.number()? as u64);
            for (node_type, ranks) in self.part.owners.iter().enumerate() {
                let rows = ranks.rows(request.list()?)?;
                let (rows, mut next) = (&rows[..], || request.list_of(rows.len()));
                let (streams, starts, ends) = (next()?, next()?, next()?);
                let events = histories.hop((key, runs), (hop, fanout), rows.len(), &|at| {
                    let (bounds, stream) =
                        ([starts.get(at), ends.get(at)], streams.get(at) as usize);
                    (node_type, Asked { node: rows[at].index(), bounds, stream })
                })?;
                let Events { nodes, edge_ids, times, node_types, edge_types } = &events;
                let lists = [
                    I::ids(nodes),
                    O::ids(edge_ids),
                    Ids::I64(times),
                    I::ids(node_types),
                    I::ids(edge_types),
                ];
                lists.into_iter().try_for_each(|list| out.list(list))?;
            }
            Ok(())
        })?;

        let mut events = histories.room(count * fanout)?;
        events.pad()?;
        replies.read(|readers| {
            for (part, mut reply) in readers.into_iter().enumerate() {
                for (routes, (_, rows)) in routes.iter().zip(&listed) {
                    let rows =
                        memory::collect(routes.to(part).1.iter().map(|at| rows[at.index()]))?;
                    let (len, groups) = (rows.len() * fanout, (&rows[..], fanout));
                    scatter(reply.list_of(len)?, groups, &mut events.nodes);
                    scatter(reply.list_of(len)?, groups, &mut events.edge_ids);
                    scatter(reply.list_of(len)?, groups, &mut events.times);
                    let len = if histories.edge_types.is_some() { len } else { 0 };
                    scatter(reply.list_of(len)?, groups, &mut events.node_types);
                    scatter(reply.list_of(len)?, groups, &mut events.edge_types);
                }
            }
            Ok(())
        })?;
        Ok(events)
    }
}

/// Copies each group of `width` values to its row of `out`.
fn scatter<T: Id>(values: Ids<'_>, (rows, width): (&[usize], usize), out: &mut Buffer<T>) {
    for (first, row) in (0..values.len()).step_by(width.max(1)).zip(rows) {
        let group = out[row * width..][..width].iter_mut();
        group.zip(first..).for_each(|(out, at)| *out = T::of(values.get(at) as usize));
    }
}
