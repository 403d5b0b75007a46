//! Fetching rows of node attributes from their owners, in one round of requests and one of replies.

use tch::Tensor;

use super::Part;
use super::exchange::{Exchange, room};
use crate::cpu::gather::gather_into;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::Ids;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::Array;
use crate::storage::state::{Attributes, no_such_attribute};

/// One attribute of one node type.
struct Table<'a> {
    node_type: usize,
    name: &'a String,
    values: Array<'a>,
    shape: Vec<i64>,
    /// The bytes of a row.
    width: usize,
}

impl Part {
    /// Fetches node attributes. For each node type, returns the rows `nodes` of each attribute in
    /// `names` that the type has.
    pub fn fetch(
        &self,
        exchange: &dyn Exchange,
        nodes: &[Option<&Tensor>],
        names: &[String],
    ) -> Result<Vec<Attributes>> {
        self.collectively(exchange, ("fetch", names), |link| {
            let (graph, size) = (&self.graph, self.id_size());
            let (given, types) = (nodes.len(), graph.nodes.len());
            ensure!(given == types, "nodes has {given} entries, but there are {types} node types");
            let (tables, mut routes, mut counts) = (self.tables(names)?, Vec::new(), Vec::new());
            for (at, (ids, ranks)) in nodes.iter().zip(&self.owners).enumerate() {
                let array = ids.map(|ids| Array::vector("nodes", ids)).transpose()?;
                let ids = array.as_ref().map_or(Ok(Ids::I64(&[])), Array::ids)?;
                let checked = ids.ensure_below("nodes", graph.nodes[at].count, "nodes");
                checked.map_err(|error: Error| graph.about_nodes(at, error))?;
                let is_wanted = tables.iter().any(|table| table.node_type == at);
                routes.push(ranks.route(if is_wanted { ids } else { Ids::I64(&[]) })?);
                counts.push(ids.len());
            }

            let mut outbox = link
                .outbox(|part| routes.iter().map(|it| 8 + room(it.to(part).0.len(), size)).sum())?;
            for (part, mut writer) in outbox.writers().enumerate() {
                for (nodes, _) in routes.iter().map(|routes| routes.to(part)) {
                    writer.put(&[nodes.len()]);
                    writer.put_list(size, Ids::I64(nodes));
                }
            }
            let asked: Vec<Vec<_>> = link.round(outbox)?.read(|readers| {
                let rows = readers.into_iter().map(|mut reader| {
                    let each = self.owners.iter().map(|ranks| {
                        let count = reader.number()?;
                        ranks.rows(reader.ids(size, count)?)
                    });
                    each.collect()
                });
                rows.collect()
            })?;

            let mut outbox = link.outbox(|part| {
                tables.iter().map(|it| room(asked[part][it.node_type].len(), it.width)).sum()
            })?;
            for (mut writer, asked) in outbox.writers().zip(&asked) {
                for Table { node_type, values, shape, width, .. } in &tables {
                    let rows = &asked[*node_type];
                    gather_into(
                        values.bytes(),
                        shape[0] as usize,
                        *width,
                        rows,
                        writer.reserve(rows.len() * width),
                    )?;
                }
            }
            link.round(outbox)?.read(|mut readers| {
                let mut fetched: Vec<_> = (0..types).map(|_| Attributes::new()).collect();
                for Table { node_type, name, values, shape, width } in &tables {
                    let (count, width) = (counts[*node_type], *width);
                    let mut buffer = Buffer::<u8>::new(count.saturating_mul(width))?;
                    let (out, mut pace) = (&mut buffer[..], Pace::default());
                    for (part, reader) in readers.iter_mut().enumerate() {
                        let places = routes[*node_type].to(part).1;
                        let rows = reader.take::<u8>(places.len() * width)?.chunks(width.max(1));
                        for (row, &at) in rows.zip(places) {
                            pace.advance(width)?;
                            out[at as usize * width..][..width].copy_from_slice(row);
                        }
                    }
                    let shape = [&[count as i64], &shape[1..]].concat();
                    fetched[*node_type]
                        .insert((*name).clone(), buffer.into_tensor_of(values.dtype(), &shape)?);
                }
                Ok(fetched)
            })
        })
    }

    fn tables<'a>(&'a self, names: &'a [String]) -> Result<Vec<Table<'a>>> {
        let (mut tables, nodes) = (Vec::new(), &self.graph.nodes);
        for name in names {
            let before = tables.len();
            for (node_type, nodes) in nodes.iter().enumerate() {
                let Some(tensor) = nodes.attributes.get(name) else { continue };
                let (values, shape) = (Array::new(name, tensor)?, tensor.size());
                let width = shape[1..]
                    .iter()
                    .fold(values.item_size(), |width, &size| width.saturating_mul(size as usize));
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
