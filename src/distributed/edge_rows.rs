//! Fetching the attributes of a batch's edges. An edge is stored with its destination, and is found
//! in that node's row by its id.

use tch::Tensor;

use super::exchange::{Link, room};
use super::fetch::width_of;
use super::owners::Routes;
use crate::cpu::csr::Span;
use crate::cpu::gather::gather_into;
use crate::graph::direction::{Direction, Followed};
use crate::graph::typed;
use crate::loader::batch::Hops;
use crate::primitives::ids::{self, host_copy};
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::Array;
use crate::storage::state::no_such_attribute;

/// One list of a batch's edges, and one attribute of them.
struct Wanted<'a> {
    edge_type: usize,
    name: &'a str,
    values: &'a Tensor,
    ids: Buffer<i64>,
    /// The nodes that may be their destinations: one for each edge, or first one and then another.
    routes: Routes,
}

/// For each layer of one of a batch's edge types: the far ends, the near ends and the ids.
fn edges_of(hops: &Hops, at: usize, (far, near): (usize, usize)) -> Result<Vec<[Tensor; 3]>> {
    let list = |nodes: &[Tensor], ends: [Tensor; 2], ids: &Tensor| {
        Ok([
            index_select(&nodes[far], &ends[0])?,
            index_select(&nodes[near], &ends[1])?,
            ids.shallow_clone(),
        ])
    };
    match hops {
        Hops::Subgraph(it) => {
            let ends = [it.edge_index[at].f_get(0)?, it.edge_index[at].f_get(1)?];
            Ok(vec![list(&it.nodes, ends, &it.edge_ids[at])?])
        }
        Hops::Blocks(it) => {
            let blocks = it.blocks.iter().map(|layer| &layer[at]).map(|block| {
                let rows = ids::expand(&block.indptr, tch::Kind::Int64)?;
                list(&it.nodes, [block.indices.shallow_clone(), rows], &block.edge_ids)
            });
            blocks.collect()
        }
    }
}

impl Link<'_> {
    /// For each of `tables`, which name an edge type of the batch and an attribute: its rows, by layer.
    pub(super) fn edge_rows(
        &self,
        (hops, direction): (&Hops, Direction),
        tables: &[(usize, String)],
    ) -> Result<Vec<Vec<Tensor>>> {
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        let (graph, mut wanted) = (&self.part.graph, Vec::new());
        let followed = graph.followed(direction);
        for (at, name) in tables {
            let followed @ Followed { edge_type, direction } = *typed(&followed, *at, "edge")?;
            let edges = &graph.relations[edge_type];
            let missing = || no_such_attribute(name, "edge", edges.attributes.keys());
            let values = &*edges.attributes.get(name).ok_or_else(missing)?.rows;
            for [far, near, ids] in edges_of(hops, *at, graph.ends_of(followed))? {
                let nodes = match direction {
                    Direction::In => near,
                    Direction::Out => far,
                    Direction::Both => ids::joined(&[&near, &far])?,
                };
                let routes =
                    self.part.owners[edges.destination].route(Ids::I64(&host_copy(&nodes)?))?;
                wanted.push(Wanted { edge_type, name, values, ids: host_copy(&ids)?, routes });
            }
        }

        let requests = self.trade(|part, out| {
            wanted.iter().try_for_each(|Wanted { ids, routes, .. }| {
                out.list(Ids::I64(routes.to(part).0))?;
                out.picked(routes.to(part).1, |at| ids[at % ids.len()])
            })
        })?;
        let found: Vec<Vec<_>> = requests.read(|readers| {
            let each = readers.into_iter().map(|mut reader| {
                wanted
                    .iter()
                    .map(|it| self.find(it.edge_type, reader.list()?, reader.list()?))
                    .collect()
            });
            each.collect()
        })?;
        // For each list, a reply has a count, the places in the request that it found, and their rows.
        let widths =
            wanted.iter().map(|it| width_of(it.name, it.values)).collect::<Result<Vec<_>>>()?;
        let len = |([places, _], width): (&[Vec<i64>; 2], &usize)| {
            8 + 8 * places.len() + room(places.len(), *width)
        };
        let mut outbox = self.outbox(|part| found[part].iter().zip(&widths).map(len).sum())?;
        for (mut writer, found) in outbox.writers().zip(&found) {
            for ((it, &width), [places, positions]) in wanted.iter().zip(&widths).zip(found) {
                let (values, count) =
                    (Array::new(it.name, it.values)?, graph.relations[it.edge_type].num_edges);
                writer.put(&[places.len()]);
                writer.put(places);
                let _requested = values.request_rows(width, Ids::I64(positions))?;
                gather_into(
                    values.bytes(),
                    count,
                    width,
                    positions,
                    writer.reserve(places.len() * width),
                )?;
            }
        }

        let mut lists = self
            .round(outbox)?
            .read(|mut readers| {
                let merge =
                    |(Wanted { name, values, ids, routes, .. }, &width): (&Wanted<'_>, &usize)| {
                        let (mut out, mut total) =
                            (Buffer::<u8>::new(ids.len().saturating_mul(width))?, 0);
                        for (part, reader) in readers.iter_mut().enumerate() {
                            let count = reader.number()?;
                            let (places, rows) =
                                (reader.take::<i64>(count)?, reader.take::<u8>(count * width)?);
                            for (place, row) in places.iter().zip(rows.chunks(width.max(1))) {
                                let edge = routes.to(part).1[place.index()].index() % ids.len();
                                out[edge * width..][..width].copy_from_slice(row);
                            }
                            total += count;
                        }
                        ensure!(
                            total >= ids.len(),
                            "the parts do not have all of the batch's edges"
                        );
                        let shape = [&[ids.len() as i64], &values.size()[1..]].concat();
                        out.into_tensor_of(Array::new(name, values)?.dtype(), &shape)
                    };
                wanted.iter().zip(&widths).map(merge).collect::<Result<Vec<_>>>()
            })?
            .into_iter();
        let layers = wanted.len() / tables.len();
        Ok(tables.iter().map(|_| lists.by_ref().take(layers).collect()).collect())
    }

    /// Which of the edges `ids` lead into their `nodes`, and their positions in this part.
    fn find(&self, edge_type: usize, nodes: Ids<'_>, ids: Ids<'_>) -> Result<[Vec<i64>; 2]> {
        let (edges, origins) =
            (&self.part.graph.relations[edge_type], &self.part.whole[edge_type].1);
        let (view, rows) = (edges.view(None)?, self.part.owners[edges.destination].rows(nodes)?);
        let origins = origins.as_ref().map(|it| Array::vector("origins", it)).transpose()?;
        let [own, origins] =
            [&view.edge_ids, &origins].map(|it| it.as_ref().map(Array::ids).transpose());
        let (indptr, own, origins) = (view.indptr.ids()?, own?, origins?);
        let (mut found, mut pace) = ([Vec::new(), Vec::new()], Pace::default());
        for (place, row) in rows.iter().take(ids.len()).enumerate() {
            pace.advance(1)?;
            let (span, id) = (
                with_ids!(|indptr| Span::of(indptr, row.index(), edges.num_edges))?,
                ids.get(place),
            );
            let offset = match (own, origins) {
                (Some(own), _) => with_ids!(|own| own[span.range()]
                    .binary_search_by_key(&id, |it| it.wide())
                    .ok()),
                (_, origins) => origins.map(|it| id.wrapping_sub(it.get(row.index())) as usize),
            };
            if let Some(offset) = offset.filter(|&it| it < span.len()) {
                memory::push(&mut found[0], place as i64)?;
                memory::push(&mut found[1], (span.start + offset) as i64)?;
            }
        }
        Ok(found)
    }
}
