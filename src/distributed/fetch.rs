//! Fetching rows of node attributes from their owners, in one round of requests and one of replies.
//!
//! A row travels once however often it is listed, and not at all if the cache has it.

use std::sync::{Mutex, PoisonError};

use tch::Tensor;

use super::Part;
use super::cache::{Cache, Caches};
use super::exchange::{Exchange, Link, room};
use crate::cpu::gather::gather_into;
use crate::cpu::relabel::Relabeler;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::{self, Id, Ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel;
use crate::runtime::tensor::Array;
use crate::storage::state::{Attributes, no_such_attribute};

/// Rows per task, where they are put in order.
const CHUNK: usize = 1024;

/// One attribute of one node type.
struct Table<'a> {
    node_type: usize,
    name: &'a String,
    values: Array<'a>,
    shape: Vec<i64>,
    /// The bytes of a row.
    width: usize,
}

/// The nodes of one type that are wanted, and where their rows come from.
struct Wanted {
    /// For each node that was listed, its position among the distinct ones.
    labels: Buffer<i64>,
    /// For each distinct node: a part and a position in its reply, or the number of parts and a slot
    /// of the cache.
    sources: Vec<(usize, usize)>,
    /// For each part, the nodes that it is asked for.
    asked: Vec<Vec<i64>>,
}

impl Part {
    /// Keeps the rows of other parts that [`Self::fetch`] is asked for most often, in up to `bytes`.
    pub fn with_cache(self, bytes: usize) -> Self {
        let each = self.graph.nodes.iter().zip(&self.owners);
        let caches = Caches::new(bytes, each.map(|(nodes, ranks)| nodes.count - ranks.owned()));
        Self { caches: Mutex::new(caches), ..self }
    }

    /// Fetches node attributes. For each node type, returns the rows `nodes` of each attribute in
    /// `names` that the type has.
    pub fn fetch(
        &self,
        exchange: &dyn Exchange,
        nodes: &[Option<&Tensor>],
        names: &[String],
    ) -> Result<Vec<Attributes>> {
        self.collectively(exchange, ("fetch", names), |link| {
            link.fetch(
                nodes,
                names,
                Some(&mut self.caches.lock().unwrap_or_else(PoisonError::into_inner)),
            )
        })
    }

    /// `tables` are those of the one node type.
    fn wanted(
        &self,
        node_type: usize,
        nodes: Ids<'_>,
        tables: &[&Table<'_>],
        mut cache: Option<&mut Cache>,
    ) -> Result<Wanted> {
        let mut labels =
            if tables.is_empty() { Buffer::default() } else { nodes.convert::<i64>()? };
        if let Some(cache) = &mut cache {
            tables.iter().for_each(|table| cache.note(table.name, table.width));
        }
        let mut distinct =
            Relabeler::new(Buffer::default(), id::bounds(&labels).unwrap_or_default());
        distinct.relabel_quickly(&mut labels)?;
        let routes = self.owners[node_type].route(Ids::I64(distinct.unique()))?;
        let mut sources = memory::filled(distinct.unique().len(), (0, 0))?;
        let (mut asked, total) = (vec![Vec::new(); self.count], self.graph.nodes[node_type].count);
        for (part, asked) in asked.iter_mut().enumerate() {
            parallel::check_interrupt()?;
            let (nodes, places) = routes.to(part);
            let mut slots = Vec::new();
            if let Some(cache) = cache.as_deref_mut().filter(|_| part != self.index) {
                for &node in nodes {
                    memory::push(&mut slots, cache.request(node, total)?)?;
                }
                for (_, are_kept) in tables.iter().map(|table| cache.table(table.name)) {
                    slots
                        .iter_mut()
                        .for_each(|it| *it = it.filter(|&slot| are_kept.get(slot) == Some(&true)));
                }
            }
            memory::reserve(asked, nodes.len())?;
            for (at, (&node, place)) in nodes.iter().zip(places).enumerate() {
                sources[place.index()] = match slots.get(at) {
                    Some(&Some(slot)) => (self.count, slot),
                    _ => {
                        asked.push(node);
                        (part, asked.len() - 1)
                    }
                };
            }
        }
        Ok(Wanted { labels, sources, asked })
    }

    fn tables<'a>(&'a self, names: &'a [String]) -> Result<Vec<Table<'a>>> {
        let (mut tables, nodes) = (Vec::new(), &self.graph.nodes);
        for name in names {
            let before = tables.len();
            for (node_type, nodes) in nodes.iter().enumerate() {
                let Some(tensor) = nodes.attributes.get(name) else { continue };
                let (values, shape) = (Array::new(name, tensor)?, tensor.size());
                let width = width_of(name, tensor)?;
                tables.push(Table { node_type, name, values, shape, width });
            }
            if tables.len() == before {
                return Err(no_such_attribute(
                    name,
                    "node",
                    nodes.iter().flat_map(|it| it.attributes.keys()),
                ));
            }
        }
        Ok(tables)
    }
}

pub(super) fn width_of(name: &str, rows: &Tensor) -> Result<usize> {
    let item = crate::runtime::tensor::dense_layout(name, rows)?.item_size;
    Ok(rows.size().iter().skip(1).fold(item, |width, &size| width.saturating_mul(size as usize)))
}

impl Link<'_> {
    /// [`Part::fetch`], with the cache or without.
    pub(super) fn fetch(
        &self,
        nodes: &[Option<&Tensor>],
        names: &[String],
        caches: Option<&mut Caches>,
    ) -> Result<Vec<Attributes>> {
        let mut none = Caches::default();
        let (part, caches) = (self.part, caches.unwrap_or(&mut none));
        let (graph, given, types) = (&part.graph, nodes.len(), part.owners.len());
        ensure!(given == types, "nodes has {given} entries, but there are {types} node types");
        let (tables, mut wanted) = (part.tables(names)?, Vec::new());
        let of_type =
            |at: usize| Vec::from_iter(tables.iter().filter(|table| table.node_type == at));
        for (at, ids) in nodes.iter().enumerate() {
            let array = ids.map(|ids| Array::vector("nodes", ids)).transpose()?;
            let ids = array.as_ref().map_or(Ok(Ids::I64(&[])), Array::ids)?;
            let checked = ids.ensure_below("nodes", graph.nodes[at].count, "nodes");
            checked.map_err(|error: Error| graph.about_nodes(at, error))?;
            let cache = caches.of_type.get_mut(at);
            wanted.push(part.wanted(at, ids, &of_type(at), cache)?);
        }

        let requests = self
            .trade(|to, out| wanted.iter().try_for_each(|it| out.list(Ids::I64(&it.asked[to]))))?;
        let asked: Vec<Vec<_>> = requests.read(|readers| {
            let rows = readers.into_iter().map(|mut reader| {
                part.owners.iter().map(|ranks| ranks.rows(reader.list()?)).collect()
            });
            rows.collect()
        })?;
        let mut outbox = self.outbox(|to| {
            tables.iter().map(|it| room(asked[to][it.node_type].len(), it.width)).sum()
        })?;
        for (mut writer, asked) in outbox.writers().zip(&asked) {
            for Table { node_type, values, shape, width, .. } in &tables {
                let (rows, count) = (&asked[*node_type], shape[0] as usize);
                let _requested = values.request_rows(*width, Ids::I64(rows))?;
                gather_into(
                    values.bytes(),
                    count,
                    *width,
                    rows,
                    writer.reserve(rows.len() * width),
                )?;
            }
        }

        self.round(outbox)?.read(|mut readers| {
            let (mut fetched, mut replies) =
                (Vec::from_iter((0..types).map(|_| Attributes::new())), Vec::new());
            for table in &tables {
                let Wanted { asked, .. } = &wanted[table.node_type];
                let each = readers
                    .iter_mut()
                    .zip(asked)
                    .map(|(reader, nodes)| reader.take::<u8>(nodes.len() * table.width));
                let reply = each.collect::<Result<Vec<_>>>()?;
                let kept =
                    caches.of_type.get(table.node_type).map(|cache| cache.table(table.name).0);
                let rows = Vec::from_iter(reply.iter().copied().chain(kept));
                fetched[table.node_type]
                    .insert(table.name.clone(), table.in_order(&wanted[table.node_type], &rows)?);
                replies.push(reply);
            }
            // Only now, since a new row may take the slot of one that this call has used.
            caches.share_out();
            for (node_type, cache) in caches.of_type.iter_mut().enumerate() {
                let mut admitted = Vec::new();
                for (from, nodes) in
                    wanted[node_type].asked.iter().enumerate().filter(|it| it.0 != part.index)
                {
                    for (at, &node) in nodes.iter().enumerate() {
                        if let Some(slot) = cache.admit(node)? {
                            memory::push(&mut admitted, (node, slot, from, at))?;
                        }
                    }
                }
                for (&Table { name, width, .. }, reply) in
                    tables.iter().zip(&replies).filter(|it| it.0.node_type == node_type)
                {
                    let rows = admitted.iter().map(|&(node, slot, from, at)| {
                        (node, slot, &reply[from][at * width..][..width])
                    });
                    cache.keep((name, width), rows)?;
                }
            }
            Ok(fetched)
        })
    }
}

impl Table<'_> {
    /// The row of each node that was listed. `rows` are each part's reply, and then the cache.
    fn in_order(&self, Wanted { labels, sources, .. }: &Wanted, rows: &[&[u8]]) -> Result<Tensor> {
        let width = self.width;
        let mut buffer = Buffer::<u8>::new(labels.len().saturating_mul(width))?;
        parallel::for_each(
            labels.chunks(CHUNK).zip(buffer.chunks_mut(CHUNK * width.max(1))),
            |(labels, out)| {
                for (label, out) in labels.iter().zip(out.chunks_mut(width)) {
                    let (source, at) = sources[label.index()];
                    out.copy_from_slice(&rows[source][at * width..][..width]);
                }
                Ok(())
            },
        )?;
        buffer.into_tensor_of(
            self.values.dtype(),
            &[&[labels.len() as i64], &self.shape[1..]].concat(),
        )
    }
}
