//! Moving edges between the parts: to the owners of their sources, or to a part that asks for some
//! nodes' rows.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::exchange::{Link, Reader};
use super::message::{Message, Words};
use crate::cpu::csr::Span;
use crate::cpu::group::{Grouped, group_by_row};
use crate::cpu::order::sort;
use crate::graph::csc::Csc;
use crate::graph::direction::Direction;
use crate::graph::relation::Relation;
use crate::primitives::ids::{self, host_copy};
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::Array;

/// How many edges a part sends in one round, when it sends them all.
const STEP: usize = 1 << 21;

/// Edges in no order. Each field has a value for each.
#[derive(Default)]
pub(super) struct EdgeList {
    pub(super) rows: Buffer<i64>,
    /// The node at the other end, by its id in the whole graph.
    pub(super) far_ends: Buffer<i64>,
    pub(super) ids: Buffer<i64>,
    /// The [`Words`] of some attributes.
    pub(super) columns: Vec<Buffer<i64>>,
}

/// A relation that has edge ids, and some of its attributes, ready to be sent.
struct Outgoing<'a> {
    ids: Array<'a>,
    columns: Vec<Words<'a>>,
}

impl<'a> Outgoing<'a> {
    fn new(edges: &'a Relation, names: &[&'a str]) -> Result<Self> {
        let ids = Array::vector("edge_ids", edges.edge_ids.as_ref().expect("they have ids"))?;
        let columns = names.iter().map(|&name| Words::new(name, &edges.attributes[name].values));
        Ok(Self { ids, columns: columns.collect::<Result<_>>()? })
    }

    /// Writes what [`EdgeList::read`] reads, for the edges at `positions`.
    fn write(
        &self,
        positions: &[i64],
        far_end: impl Fn(usize) -> i64 + Sync,
        out: &mut Message,
    ) -> Result<()> {
        let ids = self.ids.ids()?;
        out.picked(positions, far_end)?;
        out.picked(positions, |at| ids.get(at))?;
        self.columns.iter().try_for_each(|column| out.picked(positions, column.reader()?))
    }
}

impl EdgeList {
    fn with_columns(count: usize) -> Self {
        Self { columns: (0..count).map(|_| Buffer::default()).collect(), ..Self::default() }
    }

    /// Appends an edge for each of `rows`.
    fn read(&mut self, rows: &[i64], reader: &mut Reader<'_>) -> Result<()> {
        self.rows.append(rows)?;
        let mut lists = [&mut self.far_ends, &mut self.ids].into_iter().chain(&mut self.columns);
        lists.try_for_each(|list| list.append(&reader.list_of(rows.len())?.convert()?))
    }
}

/// Those of `names` that the edges have as attributes, each once.
pub(super) fn names_in<'a>(edges: &Relation, names: &[Option<&'a str>]) -> Vec<&'a str> {
    let mut known = Vec::from_iter(names.iter().flatten().copied());
    known.retain(|&name| edges.attributes.contains_key(name));
    known.sort_unstable();
    known.dedup();
    known
}

/// Some nodes, and the relation whose rows of them are wanted, with the attributes `names`.
pub(super) struct RowRequest<'a> {
    pub(super) edges: &'a Relation,
    pub(super) names: Vec<&'a str>,
    pub(super) nodes: &'a [i64],
}

impl Link<'_> {
    /// [`Relation::turned`] for the nodes that this part owns, with those of the attributes `names`
    /// that the edges have. `edges` is this part's share of `edge_type`, with ids.
    pub(super) fn turned(
        &self,
        (edge_type, edges): (usize, &Relation),
        direction: Direction,
        names: &[Option<&str>],
    ) -> Result<Arc<Relation>> {
        let names = names_in(edges, names);
        self.once(("turned", edge_type, direction, &names), || {
            let outgoing = Outgoing::new(edges, &names)?;
            let (list, num_outgoing) = self.list_edges(edges, &outgoing, direction)?;
            let num_rows = self.part.owners[edges.source].owned();
            let (indptr, order) = in_order_of_id(&list, num_rows)?;
            let arranged =
                |values: &[i64]| id::tabulate(order.len(), |at| values[order[at].index()]);
            let like = |values: Buffer<i64>, like: &Tensor| {
                ids::converted(&values.into_tensor()?, like.f_kind()?)
            };
            if !edges.is_wide()?.0 {
                i32::ensure_holds(order.len(), "edges of one part")?;
            }
            let columns = names.iter().zip(&outgoing.columns).zip(&list.columns);
            let attributes = columns.map(|((&name, own), words)| {
                Ok((name.to_owned(), Words::restore(arranged(words)?, own.kind)?))
            });
            let csc = Csc {
                indptr: like(indptr, &edges.indptr)?,
                indices: like(arranged(&list.far_ends)?, &edges.indices)?,
                edge_ids: Some(like(arranged(&list.ids)?, &edges.indptr)?),
                attributes: attributes.collect::<Result<_>>()?,
            };
            let flags = || {
                let flags =
                    id::tabulate(order.len(), |at| i32::from(order[at].index() < num_outgoing));
                ids::converted(&flags?.into_tensor()?, Kind::Uint8).map(Into::into)
            };
            let far = (edges.destination, self.part.graph.nodes[edges.destination].count);
            Ok(Relation {
                role: edges.role.turned(direction),
                is_outgoing: (direction == Direction::Both).then(flags).transpose()?,
                ..Relation::between(edges.name.clone(), [far, (edges.source, num_rows)], csc)?
            })
        })
    }

    /// The out-edges of this part's nodes, and how many those are. For both directions they lack
    /// the self-loops, and the in-edges follow them.
    fn list_edges(
        &self,
        edges: &Relation,
        outgoing: &Outgoing<'_>,
        direction: Direction,
    ) -> Result<(EdgeList, usize)> {
        let (view, ranks) = (edges.view(None)?, &self.part.owners[edges.source]);
        let (sources, rows) = (view.indices.ids()?, host_copy(&edges.destinations()?)?);
        let (own, rows) = (self.part.owners[edges.destination].nodes()?, &rows[..]);
        let destination = |at: usize| own[rows[at].index()];
        let mut list = EdgeList::with_columns(outgoing.columns.len());
        let steps = self.reduce(&[edges.num_edges.div_ceil(STEP) as i64], i64::max)?[0].index();
        for first in (0..steps).map(|step| step * STEP) {
            let mut sent = Vec::new();
            let is_sent =
                |&at: &usize| direction == Direction::Out || sources.get(at) != destination(at);
            for at in (first..edges.num_edges.min(first + STEP)).filter(is_sent) {
                memory::push(&mut sent, at as i64)?;
            }
            let nodes = id::tabulate(sent.len(), |at| sources.get(sent[at].index()))?;
            let routes = ranks.route(Ids::I64(&nodes))?;
            let inbox = self.trade(|part, out| {
                let (nodes, places) = routes.to(part);
                out.list(Ids::I64(nodes))?;
                outgoing.write(
                    &id::tabulate(places.len(), |at| sent[places[at].index()])?,
                    destination,
                    out,
                )
            })?;
            inbox.read(|readers| {
                readers
                    .into_iter()
                    .try_for_each(|mut it| list.read(&ranks.rows(it.list()?)?, &mut it))
            })?;
        }
        let num_outgoing = list.rows.len();
        if direction == Direction::Both {
            list.rows.append(rows)?;
            list.far_ends.append(&sources.convert()?)?;
            list.ids.append(&outgoing.ids.ids()?.convert()?)?;
            for (words, column) in list.columns.iter_mut().zip(&outgoing.columns) {
                words.append(&id::tabulate(edges.num_edges, column.reader()?)?)?;
            }
        }
        Ok((list, num_outgoing))
    }

    /// For each request, every edge in the rows of its valid nodes. An edge's row is the position
    /// of its node in the request.
    pub(super) fn fetch_rows(&self, requests: &[RowRequest<'_>]) -> Result<Vec<EdgeList>> {
        let ranks = |it: &RowRequest<'_>| &self.part.owners[it.edges.destination];
        let routes = requests.iter().map(|it| ranks(it).route(Ids::I64(it.nodes)));
        let routes = routes.collect::<Result<Vec<_>>>()?;
        let serve = |request: &RowRequest<'_>, asked: Ids<'_>, out: &mut Message| {
            let (view, rows) = (request.edges.view(None)?, ranks(request).rows(asked)?);
            let (indptr, far_ends) = (view.indptr.ids()?, view.indices.ids()?);
            let (mut counts, mut positions) = (Vec::new(), Vec::new());
            for row in rows.iter() {
                let span = with_ids!(|indptr| Span::of(indptr, row.index(), far_ends.len()))?;
                memory::push(&mut counts, span.len() as i64)?;
                memory::extend(&mut positions, span.range(), |at| at as i64)?;
            }
            out.list(Ids::I64(&counts))?;
            Outgoing::new(request.edges, &request.names)?.write(
                &positions,
                |at| far_ends.get(at),
                out,
            )
        };
        let replies = self.ask(
            |part, out| routes.iter().try_for_each(|it| out.list(Ids::I64(it.to(part).0))),
            |asked, out| requests.iter().try_for_each(|it| serve(it, asked.list()?, out)),
        )?;
        replies.read(|mut readers| {
            let list = |(request, routes): (&RowRequest<'_>, &super::owners::Routes)| {
                let mut list = EdgeList::with_columns(request.names.len());
                for (part, reader) in readers.iter_mut().enumerate() {
                    let (places, mut rows) = (routes.to(part).1, Vec::new());
                    let counts = reader.list_of(places.len())?;
                    for (at, &place) in places.iter().enumerate() {
                        ensure!(counts.get(at) >= 0, "the reply of rank {part} does not add up");
                        memory::extend(&mut rows, 0..counts.get(at) as usize, |_| place)?;
                    }
                    list.read(&rows, reader)?;
                }
                Ok(list)
            };
            requests.iter().zip(&routes).map(list).collect()
        })
    }
}

/// The offsets of the rows, and the positions in `list` of each row's edges, by ascending id.
fn in_order_of_id(list: &EdgeList, num_rows: usize) -> Result<(Buffer<i64>, Buffer<i64>)> {
    let (ids, mut pace) = (&list.ids[..], Pace::default());
    let Grouped::<i64, _, _> { indptr, first: mut entries, .. } =
        group_by_row(("rows", &list.rows), (num_rows, "rows"), |at| ([ids[at], at as i64], ()))?;
    for ends in indptr.windows(2) {
        pace.advance((ends[1] - ends[0]).index() + 1)?;
        sort(&mut entries[ends[0].index()..ends[1].index()])?;
    }
    let entries = &entries[..];
    Ok((indptr, id::tabulate(entries.len(), |at| entries[at][1])?))
}
