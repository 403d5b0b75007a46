//! The pairs that a call excludes. Each goes to the part that owns the row which it is hidden in.

use indexmap::{IndexMap, IndexSet};

use super::Part;
use super::exchange::Reader;
use super::message::Message;
use super::owners::Routes;
use crate::cpu::excluded::{ExcludedEdges, Pairs, Searched, SortedPairs};
use crate::cpu::hops::InEdges;
use crate::neighbor::request::Request;
use crate::primitives::ids::host_copy;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id::{Id, Ids};
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{Array, Shared};

/// One list of pairs, as it applies to in-edges or to out-edges.
struct Routed {
    /// The type of the rows' nodes, and those nodes.
    node_type: usize,
    routes: Routes,
    is_outgoing: bool,
    /// The far ends, the seeds and the relations. The last two may be empty.
    columns: [Buffer<i64>; 3],
}

/// This part's own pairs.
#[derive(Default)]
pub(super) struct Hidden<'a> {
    lists: Vec<Routed>,
    /// For each relation, the positions of the lists that apply to it.
    applying: Vec<Vec<i64>>,
    num_seeds: usize,
    /// The attribute that holds the edges' relations. It is the same on all parts.
    relation: Option<&'a str>,
}

impl<'a> Hidden<'a> {
    pub(super) fn new(
        part: &Part,
        request: &Request<'_>,
        relation: Option<&'a str>,
    ) -> Result<Self> {
        let (mut distinct, mut applying) = (IndexSet::new(), Vec::new());
        for (edges, lists) in request.relations.iter().zip(request.excluded_lists()) {
            let position = |list| distinct.insert_full((list, edges.destination)).0 as i64;
            applying.push(lists.into_iter().map(position).collect());
        }
        let route = |((list, is_outgoing), node_type): ((usize, bool), usize)| {
            let pairs = &request.options.excluded[list];
            let (far, near) = pairs.ends(is_outgoing);
            let copy = |ids: Option<&Shared>| ids.map_or(Ok(Buffer::default()), |it| host_copy(it));
            let relations = pairs.relations.as_ref().map(|it| &it.1);
            Ok(Routed {
                node_type,
                routes: part.owners[node_type].route(Ids::I64(&host_copy(near)?))?,
                is_outgoing,
                columns: [host_copy(far)?, copy(pairs.seed_index.as_ref())?, copy(relations)?],
            })
        };
        let lists = distinct.into_iter().map(route).collect::<Result<_>>()?;
        Ok(Self { lists, applying, num_seeds: request.num_seeds()?, relation })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    /// Writes the pairs whose rows `part` owns.
    pub(super) fn write(&self, part: usize, out: &mut Message) -> Result<()> {
        out.number(self.lists.len())?;
        if self.is_empty() {
            return Ok(());
        }
        out.number(self.num_seeds)?;
        for Routed { node_type, routes, is_outgoing, columns } in &self.lists {
            let (nodes, places) = routes.to(part);
            out.number(node_type << 1 | usize::from(*is_outgoing))?;
            out.list(Ids::I64(nodes))?;
            for column in columns.iter().map(|it| &it[..]) {
                out.picked(if column.is_empty() { &[] } else { places }, |at| column[at])?;
            }
        }
        self.applying.iter().try_for_each(|lists| out.list(Ids::I64(lists)))
    }
}

/// Another part's pairs, with this part's rows in place of their nodes.
pub(super) struct Received<'a> {
    request: &'a Request<'a>,
    lists: Vec<(Buffer<i64>, bool, [Ids<'a>; 3])>,
    applying: Vec<Vec<i64>>,
    num_seeds: usize,
    /// The relations that have the same lists share the work of sorting them.
    sorted: IndexMap<Vec<i64>, SortedPairs>,
}

impl<'a> Received<'a> {
    pub(super) fn read<'b: 'a>(
        part: &Part,
        request: &'a Request<'a>,
        reader: &mut Reader<'b>,
    ) -> Result<Self> {
        let (count, (lists, applying, sorted)) = (reader.number()?, Default::default());
        let mut received = Self { request, lists, applying, num_seeds: 0, sorted };
        if count == 0 {
            return Ok(received);
        }
        received.num_seeds = reader.number()?;
        for _ in 0..count {
            let head = reader.number()?;
            let rows =
                crate::graph::typed(&part.owners, head >> 1, "node")?.rows(reader.list()?)?;
            let columns = [reader.list_of(rows.len())?, reader.list()?, reader.list()?];
            columns[1].ensure_below("seeds", received.num_seeds, "seeds")?;
            received.lists.push((rows, head & 1 == 1, columns));
        }
        for _ in request.relations.iter() {
            let lists = reader.list()?;
            lists.ensure_below("lists", count, "lists")?;
            received.applying.push(lists.convert::<i64>()?.to_vec());
        }
        Ok(received)
    }

    /// The hidden ones among the `edges` of one relation. `ours` are this part's own pairs.
    pub(super) fn edges<O: Id, I: Id>(
        &mut self,
        ours: &Hidden<'_>,
        relation: usize,
        edges: &InEdges<'_, O, I>,
    ) -> Result<Option<ExcludedEdges>> {
        let Some(lists) = self.applying.get(relation).filter(|it| !it.is_empty()) else {
            return Ok(None);
        };
        if !self.sorted.contains_key(lists) {
            let pairs = lists.iter().map(|at| {
                let (rows, is_outgoing, [sources, seeds, relations]) = &self.lists[at.index()];
                let given = |ids: &Ids<'a>| Some(*ids).filter(|ids| ids.len() > 0);
                ensure!(
                    given(relations).is_none() || ours.relation.is_some(),
                    "another rank hides relations, and this one does not"
                );
                let (destinations, is_outgoing) = (Ids::I64(rows), *is_outgoing);
                let (seed_index, relations) = (given(seeds), given(relations));
                Ok(Pairs { sources: *sources, destinations, seed_index, relations, is_outgoing })
            });
            self.sorted
                .insert(lists.clone(), SortedPairs::new(&pairs.collect::<Result<Vec<_>>>()?)?);
        }

        let request = self.request;
        let flags = request.relation(relation).is_outgoing.as_ref();
        let flags = flags.map(|flags| Array::vector("flags", flags)).transpose()?;
        let values = ours.relation.map(|name| {
            let attribute = request.relations[relation].attributes.get(name);
            Array::strided(
                name,
                &attribute.ok_or_else(|| error!("there is no edge attribute '{name}'"))?.values,
            )
        });
        let values = values.transpose()?;
        let values = values.as_ref().map(Array::column).transpose()?;
        let order = request.timed(relation).and_then(|timed| timed.timeline.order.as_ref());
        let order = order.map(|order| Array::vector("order", order)).transpose()?;
        let order = order.as_ref().map(Array::ids).transpose()?;
        let relation_of = |position: usize| {
            values.map_or(0, |it| it.floor(order.map_or(position, |it| it.get(position) as usize)))
        };
        let hubs = request.hub_sources(relation)?;
        let searched = Searched {
            indptr: edges.indptr,
            indices: edges.indices,
            is_outgoing: flags.as_ref().map(Array::bytes),
            relation_of: &relation_of,
            hubs: hubs.as_deref(),
        };
        let excluded = ExcludedEdges::new(searched, &self.sorted[lists], self.num_seeds)?;
        Ok(Some(excluded).filter(|it| !it.is_empty()))
    }
}
