//! Makes one graph of a base and its additions. The old rows are copied in order, and not sorted
//! again.

use tch::{Kind, Tensor};

use super::Growth;
use super::chunks::Chunks;
use crate::cpu::join;
use crate::graph::build::TypedEdges;
use crate::graph::csc::Csc;
use crate::graph::relation::Relation;
use crate::graph::{Graph, NodeSet, with_widths};
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{Array, TensorId};
use crate::runtime::torch;
use crate::storage::state::{self, Attributes};

impl Growth {
    pub(super) fn compact(&self, base: &Graph) -> Result<Graph> {
        // This applies pending writes, and checks the tensors that lie in a file.
        base.state()?;
        let mut graph = base.clone();
        for (at, added) in self.nodes.iter().enumerate().filter(|it| it.1.len > 0) {
            let old = &base.nodes[at];
            let attributes = old.attributes.iter().enumerate();
            let attributes =
                attributes.map(|(at, (name, rows))| Ok((name.clone(), added.after(rows, at)?)));
            let count = (old.count + added.len) as i64;
            graph.nodes[at] = NodeSet {
                names: state::share(self.names(base, at)?),
                ..NodeSet::new(old.name.clone(), count, attributes.collect::<Result<_>>()?)?
            };
        }
        let nothing = Chunks::default();
        let added = self.edges.iter().chain(std::iter::repeat(&nothing));
        for (edges, added) in graph.relations.iter_mut().chain(&mut graph.held_out).zip(added) {
            if added.len + self.nodes[edges.source].len + self.nodes[edges.destination].len > 0 {
                *edges = with_widths!(base, joined(edges, added, &graph.nodes))?;
            }
        }
        Ok(graph)
    }

    /// The tensors of the old and the new names of one type's nodes. Chunks have the lengths of
    /// strings in place of their offsets.
    pub(super) fn names(&self, base: &Graph, node_type: usize) -> Result<Attributes> {
        let (old, added) = (&base.nodes[node_type], &self.nodes[node_type]);
        let join = |(at, (key, values)): (usize, (String, Tensor))| {
            let column = old.attributes.len() + at;
            if key != "offsets" || added.len == 0 {
                return Ok((key, added.after(&values, column)?));
            }
            let ends =
                added.column(column, 0)?.f_cumsum(0, Kind::Int64)?.f_add(&values.f_get(-1)?)?;
            Ok((key, ids::joined(&[values, ends])?))
        };
        state::handles(&old.names).into_iter().enumerate().map(join).collect()
    }
}

/// `old` with the `added` edges, between all of `nodes`.
fn joined<O: TensorId, I: TensorId>(
    old: &Relation,
    added: &Chunks,
    nodes: &[NodeSet],
) -> Result<Relation> {
    old.ensure_valid()?;
    let counts = (nodes[old.source].count, nodes[old.destination].count);
    let mut csc = Csc {
        indptr: old.indptr.shallow_clone(),
        indices: old.indices.shallow_clone(),
        edge_ids: old.edge_ids.as_deref().map(Tensor::shallow_clone),
        attributes: old.attributes_by_position(),
    };
    let later = (added.len > 0).then(|| {
        let attributes = (2..).zip(old.attributes.keys());
        let attributes = attributes.map(|(at, name)| Ok((name.clone(), added.column(at, 0)?)));
        let (src, dst) = (added.column(0, 0)?, added.column(1, 0)?);
        TypedEdges { src, dst, attributes: attributes.collect::<Result<_>>()? }
            .into_csc::<O, I>(counts, false)
    });
    let (later, none) = (later.transpose()?, Tensor::f_from_slice(&[0_i64])?);
    let later_indptr = later.as_ref().map_or(&none, |it| &it.indptr);
    let indptrs = [Array::vector("indptr", &old.indptr)?, Array::vector("indptr", later_indptr)?];
    let indptrs = [indptrs[0].ids()?, indptrs[1].ids()?];
    // Check again, since torch's version counter misses some writes, such as NumPy's.
    ids::ensure_offsets(&old.indptr, old.num_edges)?;
    csc.indptr = join::offsets::<O>(indptrs, counts.1)?.into_tensor()?;

    if let Some(later) = &later {
        let join = |earlier: &Tensor, later: &Tensor| {
            let mut shape = later.size();
            shape[0] += old.num_edges as i64;
            let arrays =
                [Array::new("an edge attribute", earlier)?, Array::new("the new edges", later)?];
            let size = arrays[1].bytes().len() / added.len;
            ensure!(
                arrays[0].bytes().len() == size * old.num_edges,
                "a tensor of the graph's edges has been resized since the graph was built"
            );
            join::values(indptrs, arrays.each_ref().map(Array::bytes), size)?
                .into_tensor_of(torch::layout_of(later)?.dtype, &shape)
        };
        let old_ids = csc
            .edge_ids
            .map_or_else(|| ids::range_beside(&old.indptr, 0..old.num_edges, O::KIND), Ok)?;
        let new_ids = later.edge_ids.as_ref().expect("edges that were sorted have ids");
        csc.edge_ids = Some(join(&old_ids, &ids::shifted(new_ids, old.num_edges as i64)?)?);
        csc.indices = join(&csc.indices, &later.indices)?;
        for (name, rows) in &mut csc.attributes {
            *rows = join(rows, &later.attributes[name])?;
        }
    }
    let edges = Relation::new(old.name.clone(), nodes, (old.source, old.destination), csc)?;
    Ok(Relation { role: old.role, ..edges })
}
