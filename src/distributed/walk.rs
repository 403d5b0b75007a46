//! Walks across the parts. All walks take a step together, in a round of requests and one of
//! replies.
//!
//! A walk has one stream of random numbers, whose state travels with it. It is used in the order
//! that `cpu/walk` uses it: whether the walk ends, whether it restarts, and then its edge.

use std::sync::Arc;

use tch::Tensor;

use super::Part;
use super::exchange::{Exchange, Link};
use super::hidden::Hidden;
use super::hop::Hop;
use super::message::Message;
use crate::cpu::hops::{HopNodes, Sampling};
use crate::cpu::order::sort;
use crate::cpu::out_edges::OutEdgesView;
use crate::cpu::walk::alias::{self, Slot};
use crate::cpu::walk::node2vec::Paused;
use crate::graph::direction::Direction;
use crate::graph::with_widths;
use crate::neighbor::options::SampleOptions;
use crate::primitives::ids::host_copy;
use crate::primitives::weights::Weights;
use crate::runtime::error::Result;
use crate::runtime::id::{self, Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, Pace};
use crate::runtime::random;
use crate::runtime::rng::Rng;
use crate::runtime::tensor::TensorId;
use crate::walk::options::WalkOptions;
use crate::walk::results::Walks;
use crate::walk::{Route, temporal};

/// Where a walk stands after a step, and the id of its edge; or `None` if it has ended.
pub(super) type Step = Option<(Paused, usize)>;

/// The out-edges of this part's nodes, in the order that the whole graph's walks read them.
pub(super) struct OutRows {
    indptr: Buffer<i64>,
    edges: Buffer<[i64; 2]>,
    slots: Option<Buffer<Slot>>,
}

impl OutRows {
    pub(super) fn view(&self) -> OutEdgesView<'_, i64> {
        OutEdgesView { indptr: &self.indptr, edges: &self.edges }
    }

    /// The destination and the id of one of a row's edges, unless it is a dead end.
    fn draw(&self, row: usize, rng: &mut Rng) -> Option<[i64; 2]> {
        let row = Some(self.view().span(row)).filter(|row| row.len() > 0)?;
        let slot = row.start + rng.below(row.len());
        let edge =
            self.slots.as_ref().map_or(Some(slot), |it| alias::resolve(it, row, slot, rng))?;
        Some(self.edges[edge])
    }
}

impl Part {
    /// The whole graph's [`random_walk`](crate::Graph::random_walk).
    pub fn random_walk(
        &self,
        exchange: &dyn Exchange,
        starts: &Tensor,
        length: i64,
        options: &WalkOptions,
    ) -> Result<Walks> {
        self.collectively(exchange, ("walk", length, agreed(options)), |link| {
            let route = self.graph.plain_route(starts, length, options)?;
            with_widths!(self.graph, link.walks(starts, &route))
        })
    }

    /// The whole graph's [`metapath_walk`](crate::Graph::metapath_walk).
    pub fn metapath_walk(
        &self,
        exchange: &dyn Exchange,
        starts: &Tensor,
        metapath: &[usize],
        options: &WalkOptions,
    ) -> Result<Walks> {
        self.collectively(exchange, ("walk", metapath, agreed(options)), |link| {
            let route = self.graph.metapath_route(starts, metapath, options)?;
            with_widths!(self.graph, link.walks(starts, &route))
        })
    }
}

fn agreed(options: &WalkOptions) -> WalkOptions {
    WalkOptions { seed: None, times: None, ..options.clone() }
}

impl Link<'_> {
    fn walks<O: TensorId, I: TensorId>(&self, starts: &Tensor, route: &Route<'_>) -> Result<Walks> {
        self.part.graph.ensure_on_cpu("a partitioned graph", [starts])?;
        let traces = match route.options.for_steps() {
            Some(steps) => self.traces_by_time::<O, I>(starts, route, &steps)?,
            None => self.traces(starts, route)?,
        };
        route.walks(&self.part.graph, traces)
    }

    fn traces_by_time<O: TensorId, I: TensorId>(
        &self,
        starts: &Tensor,
        route: &Route<'_>,
        steps: &SampleOptions,
    ) -> Result<(Buffer<I>, Buffer<O>)> {
        let (local, no_seeds) = (self.local(steps, None)?, vec![None; self.part.owners.len()]);
        let (request, hidden) = (&local.request(&no_seeds, steps)?.for_walks(), &Hidden::default());
        let draw = |sampling: &Sampling<'_, O, I>,
                    (step, relation): (usize, usize),
                    listed: HopNodes<'_>| {
            let nothing =
                HopNodes { bounds: Some(&[]), ..HopNodes::new(Ids::I64(&[]), Ids::I64(&[])) };
            let (mut rows, mut fanouts) =
                (vec![nothing; no_seeds.len()], vec![0; sampling.relations.len()]);
            (rows[sampling.relations[relation].destination], fanouts[relation]) = (listed, 1);
            let hop = Hop { link: self, request, sampling, hidden, is_dated: true };
            Ok(hop.sample((step, &fanouts), &rows)?.swap_remove(relation))
        };
        let is_over = |step, have_ended| self.is_over((step, route.length), have_ended);
        temporal::traces_by(
            (request, self.part.lookback(request)?),
            starts,
            (route, &is_over),
            draw,
        )
    }

    fn traces<O: Id, I: Id>(
        &self,
        starts: &Tensor,
        route: &Route<'_>,
    ) -> Result<(Buffer<I>, Buffer<O>)> {
        let (graph, Route { cycle, length, termination, options }) = (&self.part.graph, *route);
        let (starts, key) =
            (graph.starts::<I>("starts", starts, cycle[0])?, random::next_key(options.seed));
        let steps = starts.len().saturating_mul(length);
        memory::ensure_available(steps.saturating_mul(size_of::<O>() + size_of::<I>()))?;
        let (mut nodes, mut ids) = (Buffer::new(steps + starts.len())?, Buffer::new(steps)?);
        parallel::fill_in_pieces(&mut nodes, I::of(usize::MAX))?;
        parallel::fill_in_pieces(&mut ids, O::of(usize::MAX))?;
        let at_start =
            |walk: usize, rng| Paused { node: starts[walk].index(), previous: usize::MAX, rng };
        let each = (0..starts.len()).map(|walk| (walk, at_start(walk, key.stream(walk as u64))));
        let mut going = memory::collect(each)?;
        starts.iter().enumerate().for_each(|(walk, &start)| nodes[walk * (length + 1)] = start);

        let home = graph.relations[cycle[0]].source;
        for (step, &edge_type) in (0..length).zip(cycle.iter().cycle()) {
            let restarts = if graph.relations[edge_type].destination == home {
                options.restart_prob
            } else {
                0.0
            };
            let (mut walks, mut moving) = (Vec::new(), Vec::new());
            for (walk, mut paused) in std::mem::take(&mut going) {
                let mut happens = |chance: f64| chance > 0.0 && paused.rng.unit() < chance;
                if happens(termination.before(step)) {
                } else if happens(restarts) {
                    memory::push(&mut going, (walk, at_start(walk, paused.rng)))?;
                } else {
                    memory::push(&mut walks, walk)?;
                    memory::push(&mut moving, paused)?;
                }
            }
            let moved = match (options.p, options.q) == (1.0, 1.0) {
                true => self.step(edge_type, options.weight.as_deref(), &moving)?,
                false => self.node2vec_step(options, &moving)?,
            };
            for (walk, (paused, id)) in
                walks.into_iter().zip(moved).filter_map(|it| Some((it.0, it.1?)))
            {
                ids[walk * length + step] = O::of(id);
                memory::push(&mut going, (walk, paused))?;
            }
            going
                .iter()
                .for_each(|(walk, it)| nodes[walk * (length + 1) + step + 1] = I::of(it.node));
            if self.is_over((step, length), going.is_empty())? {
                break;
            }
        }
        Ok((nodes, ids))
    }

    /// Whether the walks of all parts have ended. Asking takes a round, so it is done only after
    /// steps 8, 16, 32 and so on.
    fn is_over(&self, (step, length): (usize, usize), have_ended: bool) -> Result<bool> {
        if step < 7 || !(step + 1).is_power_of_two() || step + 1 == length {
            return Ok(false);
        }
        let told = self.trade(|_, out| out.list(Ids::I64(&[have_ended.into()])))?;
        told.read(|readers| {
            readers.into_iter().try_fold(true, |all, mut it| Ok(it.list_of(1)?.get(0) == 1 && all))
        })
    }

    /// One step along `edge_type`, which the owner of each walk's node draws.
    fn step(&self, edge_type: usize, weight: Option<&str>, walks: &[Paused]) -> Result<Vec<Step>> {
        let rows = self.out_rows(edge_type, weight)?;
        let ranks = &self.part.owners[self.part.graph.relations[edge_type].source];
        let routes =
            ranks.route(Ids::I64(&id::tabulate(walks.len(), |at| walks[at].node as i64)?))?;
        let write = |part, out: &mut Message| {
            out.list(Ids::I64(routes.to(part).0))?;
            out.picked(routes.to(part).1, |at| walks[at].rng.state())
        };
        let replies = self.ask(write, |request, out| {
            let listed = ranks.rows(request.list()?)?;
            let mut states = request.list_of(listed.len())?.convert::<i64>()?;
            let (mut edges, mut pace) = (Buffer::<[i64; 2]>::new(listed.len())?, Pace::default());
            for ((row, state), edge) in listed.iter().zip(states.iter_mut()).zip(edges.iter_mut()) {
                pace.advance(1)?;
                let mut rng = Rng::from_state(*state);
                *edge = rows.draw(row.index(), &mut rng).unwrap_or([-1; 2]);
                *state = rng.state();
            }
            out.list(Ids::I64(edges.as_flattened()))?;
            out.list(Ids::I64(&states))
        })?;
        replies.read(|readers| {
            let mut steps = memory::filled(walks.len(), None)?;
            for (part, mut reply) in readers.into_iter().enumerate() {
                let places = routes.to(part).1;
                let (edges, states) =
                    (reply.list_of(2 * places.len())?, reply.list_of(places.len())?);
                for (at, place) in places.iter().enumerate().filter(|it| edges.get(2 * it.0) >= 0) {
                    let (node, previous) = (edges.get(2 * at) as usize, walks[place.index()].node);
                    let paused = Paused { node, previous, rng: Rng::from_state(states.get(at)) };
                    steps[place.index()] = Some((paused, edges.get(2 * at + 1) as usize));
                }
            }
            Ok(steps)
        })
    }

    pub(super) fn out_rows(&self, edge_type: usize, weight: Option<&str>) -> Result<Arc<OutRows>> {
        self.once(("out-edges", edge_type, weight), || {
            let graph = self.graph(None)?;
            let turned =
                self.turned((edge_type, &graph.relations[edge_type]), Direction::Out, &[weight])?;
            let (view, indptr) = (turned.view(None)?, host_copy(&turned.indptr)?);
            let (far_ends, ids) =
                (view.indices.ids()?, view.edge_ids.as_ref().expect("they have ids").ids()?);
            // Each edge as its destination and its position, which ascends with its id.
            let (mut edges, mut pace) = (Buffer::new(turned.num_edges)?, Pace::default());
            edges.iter_mut().zip(0..).for_each(|(edge, at)| *edge = [far_ends.get(at), at as i64]);
            for ends in indptr.windows(2) {
                pace.advance((ends[1] - ends[0]).index() + 1)?;
                sort(&mut edges[ends[0].index()..ends[1].index()])?;
            }
            let mut slots = None;
            if let Some((name, it)) = weight.and_then(|name| turned.attributes.get_key_value(name))
            {
                let weights = Weights::new(name, &it.values, turned.num_edges)?;
                let (column, mut sorted) =
                    (view.checked(name, &weights)?.0, Buffer::new(edges.len())?);
                sorted
                    .iter_mut()
                    .zip(&*edges)
                    .for_each(|(out, edge)| *out = column.real(edge[1].index()));
                slots =
                    Some(alias::build(OutEdgesView { indptr: &indptr, edges: &edges }, sorted)?);
            }
            edges.iter_mut().for_each(|edge| edge[1] = ids.get(edge[1].index()));
            Ok(OutRows { indptr, edges, slots })
        })
    }
}
