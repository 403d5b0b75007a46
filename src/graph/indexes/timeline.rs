//! A relation's edges, sorted by time within each row, so that those which a seed may see are one
//! contiguous range.
//!
//! It keeps a key and a position for each edge. Only what has to read whole rows in that order,
//! such as LABOR or a GPU, gets a sorted copy of the edges too.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::cached::{Cached, CachedByName};
use super::node_times::NodeTimes;
use super::partners::ByEnd;
use super::time_keys::{checked_keys, keys_among};
use super::turned::ByDirection;
use crate::cpu::period;
use crate::cuda;
use crate::cuda::out_edges::GpuOutEdges;
use crate::graph::Graph;
use crate::graph::attribute::Attribute;
use crate::graph::direction::Followed;
use crate::graph::relation::Relation;
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::Result;
use crate::runtime::stored::stored;
use crate::runtime::tensor::{ArgumentInfo, Array, Shared, TensorId};

#[derive(Debug)]
pub(crate) struct Timeline {
    /// The dtype of the times.
    pub(crate) kind: Kind,
    /// The edges' keys, ascending within each row.
    pub(crate) keys: Shared,
    /// The least key and the greatest, or wider limits.
    pub(crate) extent: [i64; 2],
    /// The position that each key belongs to, in int32 where that holds it. `None` if the rows were
    /// already sorted.
    pub(crate) order: Option<Shared>,
    /// For the links of a table: the keys as [`earlier_if_tied`] has them, in the same order.
    pub(crate) end_keys: Option<Shared>,
    pub(super) sorted: Cached,
    /// The sorted relation with each attribute that has been used as weights.
    weighted: CachedByName,
    /// Whether some edge is earlier than its source.
    pub(super) has_late_sources: Cached,
    out_edges_for_gpu: Cached,
    pub(super) partners: ByEnd,
    pub(super) partners_by_relation: ByEnd,
    pub(super) histories: ByEnd,
    /// The same times for the edges turned round, if they were taken from a mirror.
    pub(super) turned: ByDirection,
}

stored!(Timeline {
    kind, keys, extent, order, end_keys;
    sorted, weighted, has_late_sources, out_edges_for_gpu, partners, partners_by_relation, histories, turned
});

/// The positions that stably sort each row by `keys`, and the keys in that order; or `None` if all
/// rows are already sorted.
fn sort_by_time(edges: &Relation, keys: &Tensor) -> Result<Option<(Tensor, Tensor)>> {
    fn on_cpu<P: TensorId>(indptr: &Tensor, keys: &Tensor) -> Result<Option<(Tensor, Tensor)>> {
        let (indptr, keys) = (Array::vector("indptr", indptr)?, Array::vector("time", keys)?);
        let sorted = period::sort_by_time::<P>(indptr.ids()?, keys.ids_as()?)?;
        sorted.map(|(order, keys)| Ok((order.into_tensor()?, keys.into_tensor()?))).transpose()
    }

    match (cuda::is_cuda(keys), edges.num_edges <= i32::MAX as usize) {
        (false, true) => return on_cpu::<i32>(&edges.indptr, keys),
        (false, false) => return on_cpu::<i64>(&edges.indptr, keys),
        (true, _) => {}
    }
    let by_time = keys.f_argsort_stable(true, 0, false)?;
    let by_row =
        index_select(&edges.destinations()?, &by_time)?.f_argsort_stable(true, 0, false)?;
    let order = index_select(&by_time, &by_row)?.f_to_kind(edges.indptr.f_kind()?)?;
    let sorted = index_select(keys, &order)?;
    Ok((!sorted.f_equal(keys)?).then_some((order, sorted)))
}

impl Timeline {
    /// `keys` has a key for each position of `edges`, made from times of dtype `kind`.
    pub(crate) fn new(edges: &Relation, kind: Kind, keys: Tensor) -> Result<Self> {
        let (order, sorted) = sort_by_time(edges, &keys)?.unzip();
        // A GPU is not waited for.
        let extent = if cuda::is_cuda(&keys) {
            Some((i64::MIN, i64::MAX))
        } else {
            ids::bounds("time", &keys)?
        };
        let extent = extent.map_or([i64::MIN; 2], Into::into);
        let keys = cuda::placed_like(sorted.unwrap_or(keys), &edges.indptr)?.into();
        let (sorted, weighted, has_late_sources, out_edges_for_gpu, partners, histories, turned) =
            Default::default();
        Ok(Self {
            kind,
            keys,
            extent,
            order: order.map(Shared::from),
            end_keys: None,
            sorted,
            weighted,
            has_late_sources,
            out_edges_for_gpu,
            partners,
            partners_by_relation: Default::default(),
            histories,
            turned,
        })
    }

    /// `values`, which has one for each position of the edges, in the order of the keys.
    fn arranged(&self, values: &Tensor) -> Result<Tensor> {
        self.order.as_ref().map_or(Ok(values.shallow_clone()), |order| index_select(values, order))
    }

    /// The sources of `edges`, in the order of the keys.
    pub(super) fn sources(&self, edges: &Relation) -> Result<Tensor> {
        self.arranged(&edges.indices)
    }

    /// The key of each of `edges`, by id.
    pub(crate) fn keys_by_id(&self, edges: &Relation) -> Result<Tensor> {
        let ids = match (&edges.edge_ids, &self.order) {
            (Some(ids), _) => self.arranged(ids)?,
            (None, Some(order)) => order.shallow_clone(),
            (None, None) => return Ok(self.keys.shallow_clone()),
        };
        index_select(&self.keys, &ids::invert("edge_ids", &ids)?)
    }

    /// The out-edges of `edges`, each with its key in place of its id.
    pub(crate) fn out_edges_for_gpu(&self, edges: &Relation) -> Result<Arc<GpuOutEdges>> {
        self.out_edges_for_gpu.get(&[], || {
            let in_edges = (&*edges.indptr, &self.sources(edges)?, Some(&*self.keys));
            GpuOutEdges::new(in_edges, edges.num_sources, Kind::Int64)
        })
    }

    pub(super) fn has_late_sources(
        &self,
        edges: &Relation,
        sources: &Arc<NodeTimes>,
    ) -> Result<bool> {
        let find = || {
            let keys = keys_among(self.kind, &sources.values)?;
            let is_late = index_select(&keys, &self.sources(edges)?)?.f_gt_tensor(&self.keys)?;
            Ok(is_late.f_any()?.f_int64_value(&[])? != 0)
        };
        Ok(*self.has_late_sources.get_holding(&[], &[&sources.keys], find)?)
    }

    /// The sorted form of `edges`, with the attribute `weight` if they have it. `None` if `edges`
    /// was already sorted.
    pub(crate) fn sorted(
        &self,
        edges: &Relation,
        weight: Option<&str>,
    ) -> Result<Option<Arc<Relation>>> {
        let Some(order) = &self.order else { return Ok(None) };
        let sorted = self.sorted.get(&[], || edges.reordered(order))?;
        let Some((name, weights)) = weight.and_then(|name| edges.attributes.get_key_value(name))
        else {
            return Ok(Some(sorted));
        };
        let with_weights = || {
            let values =
                cuda::placed_like(self.arranged(&weights.values.f_detach()?)?, &edges.indptr)?;
            let attributes = [(name.clone(), Attribute::new(values, Arc::default())?)].into();
            Ok(Relation { attributes, ..Relation::clone(&sorted) })
        };
        self.weighted.of(name).get_weighted(&[], &weights.values, with_weights).map(Some)
    }
}

impl Relation {
    /// The timeline by the edge attribute `name`. A relation that lacks it takes the times of the
    /// one among `siblings` that it mirrors, if any.
    pub(crate) fn edge_timeline(
        &self,
        siblings: &[Relation],
        name: &str,
    ) -> Result<Option<Arc<Timeline>>> {
        let Some(Attribute { values, indexes, .. }) = self.attributes.get(name) else {
            return self.mirror_timeline(siblings, name);
        };
        let build = || {
            let name = format!("edge attribute '{name}'");
            let (kind, keys) = checked_keys(&name, values)?;
            cuda::ensure_same_device(("the graph", &self.indices), (&name, values))?;
            self.ensure_valid()?;
            ArgumentInfo::vector(&name, &keys)?.ensure_len(self.num_edges, "edges")?;
            Timeline::new(self, kind, keys)
        };
        indexes.timeline.get_weighted(&self.structure(), values, build).map(Some)
    }
}

/// A row sees a row that it links to even if both have the same time, as an order's line and the
/// order do. So each of the `keys` of the `linked` times counts as just earlier if it equals the
/// row's `own`.
pub(crate) fn earlier_if_tied(keys: &Tensor, linked: &Tensor, own: &Tensor) -> Result<Tensor> {
    let is_tied = linked.f_eq_tensor(own)?.f_logical_and(&keys.f_gt(i64::MIN)?)?;
    Ok(keys.f_sub(&is_tied.f_to_kind(Kind::Int64)?)?)
}

/// A relation's timeline. The sources' times come with it if some source is later than its edge,
/// since they then hide edges that the timeline alone would show.
pub(crate) type Times = (Arc<Timeline>, Option<Arc<NodeTimes>>);

impl Graph {
    /// The followed `edges` by time. Edges with no time of their own take that of their far end.
    pub(crate) fn timeline(
        &self,
        (Followed { edge_type, direction }, edges): (Followed, &Relation),
        name: &str,
        sources: Option<&Arc<NodeTimes>>,
    ) -> Result<Option<Times>> {
        let own = self.relations[edge_type].timeline_towards(direction, &self.relations, name)?;
        let Some(sources) = sources else { return Ok(own.map(|own| (own, None))) };
        let label = format!("node attribute '{name}'");
        cuda::ensure_same_device(("the graph", &edges.indices), (&label, &sources.keys))?;
        if let Some(own) = own {
            let late = own.has_late_sources(edges, sources)?.then(|| Arc::clone(sources));
            return Ok(Some((own, late)));
        }
        let rows = edges.role.sees_ties().then(|| self.nodes[edges.destination].times(name));
        let rows = rows.transpose()?.flatten();
        let build = || {
            edges.ensure_valid()?;
            let mut timeline =
                Timeline::new(edges, sources.kind, index_select(&sources.keys, &edges.indices)?)?;
            if let Some(rows) = &rows {
                let linked = index_select(&sources.values, &timeline.sources(edges)?)?;
                let own = index_select(&rows.values, &edges.destinations()?)?;
                let keys = earlier_if_tied(&timeline.keys, &linked, &own)?;
                timeline.end_keys = Some(cuda::placed_like(keys, &edges.indptr)?.into());
            }
            Ok(timeline)
        };
        let keys = Vec::from_iter([sources].into_iter().chain(&rows).map(|times| &times.keys));
        Ok(Some((
            edges.indexes.timelines.of(name).get_holding(&edges.structure(), &keys, build)?,
            None,
        )))
    }

    /// Fails unless some node or edge type has the attribute. Also applies any pending writes.
    pub(crate) fn ensure_time_attribute(&self, name: &str) -> Result<()> {
        let of_edges = self.relations.iter().flat_map(|edges| edges.attributes.keys());
        let of_nodes = self.nodes.iter().flat_map(|nodes| nodes.attributes.keys());
        let known: Vec<_> = of_edges.chain(of_nodes).collect();
        if known.iter().any(|known| *known == name) {
            return self.apply_writes();
        }
        Err(crate::storage::state::no_such_attribute(name, "edge or node", known.into_iter()))
    }
}
