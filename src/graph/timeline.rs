//! Times: a relation's edges sorted by them, and which of them each seed may see.
//!
//! Kernels compare int64 keys. An integer is its own key, and a float has one that orders as it does.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::Graph;
use super::cached::Cached;
use super::relation::{Attribute, Relation};
use crate::cpu::id::with_ids;
use crate::cpu::period;
use crate::error::error;
use crate::options::Window;
use crate::select::index_select;
use crate::tensor::{self, Array, Described, Shared, is_floating};
use crate::{Error, Result, cuda, torch};

#[derive(Debug)]
pub(super) struct Timeline {
    /// The dtype of the times.
    kind: Kind,
    /// The key of each edge of the sorted relation.
    pub(super) keys: Shared,
    /// Where its edges were, and the relation itself, unless sorting moved nothing.
    sorted: Option<(Shared, Arc<Relation>)>,
    /// The sorted relation with the weights that were last asked for.
    weighted: Cached,
}

/// The dtype of a vector of times.
fn kind_of_times(name: &str, times: &Tensor) -> Result<Kind> {
    tensor::vector_len(name, times)?;
    match tensor::kind_of_code(tensor::dense_layout(name, times)?.dtype.into()) {
        Some(kind @ (Kind::Uint8 | Kind::Int8 | Kind::Int16 | Kind::Int | Kind::Int64)) => Ok(kind),
        Some(kind) if is_floating(kind) => Ok(kind),
        _ => Err(error!("{name} must hold signed integers or floats to serve as times")),
    }
}

/// A bool that may still be on a GPU, and the error that it stands for.
pub(super) type Doubt = (Tensor, Error);

pub(super) fn settle((is_bad, error): &Doubt) -> Result<()> {
    if is_bad.f_int64_value(&[])? == 0 { Ok(()) } else { Err(error.clone()) }
}

fn any_nan(name: &str, times: &Tensor) -> Result<Doubt> {
    let error = error!("{name} holds NaN, which is neither before nor after any time");
    Ok((times.f_isnan()?.f_any()?, error))
}

fn keys_of(times: &Tensor) -> Result<Tensor> {
    if !is_floating(times.f_kind()?) {
        return Ok(times.f_to_kind(Kind::Int64)?.f_contiguous()?);
    }
    // Adding 0 turns -0 into 0.
    let bits = times.f_detach()?.f_to_kind(Kind::Double)?.f_add_scalar(0.0)?;
    let bits = bits.f_contiguous()?.f_view_dtype(Kind::Int64)?;
    let flip = bits.f_bitwise_right_shift_tensor_scalar(63)?.f_bitwise_and(i64::MAX)?;
    Ok(bits.f_bitwise_xor_tensor(&flip)?)
}

/// The binary digits of a floating dtype.
fn digits(kind: Kind) -> i32 {
    match kind {
        Kind::BFloat16 => 8,
        Kind::Half => 11,
        Kind::Float => 24,
        _ => 53,
    }
}

/// Finds floats that are too large to tell integers apart: one may have been rounded up from an
/// edge's time, which would then seem earlier.
fn any_coarse(times: &Tensor, kind: Kind) -> Result<Doubt> {
    let sizes = times.f_abs()?;
    let is_coarse =
        sizes.f_gt(2_f64.powi(digits(kind)))?.f_logical_and(&sizes.f_lt(i64::MAX as f64)?)?;
    let error = error!(
        "times is {}, which rounds the graph's integer times, so an event could see itself; give \
         them as integers",
        torch::dtype_name(tensor::code_of_kind(kind))?
    );
    Ok((is_coarse.f_any()?, error))
}

/// The least int64 that is not below each float.
fn ceiling(times: &Tensor) -> Result<Tensor> {
    let limit = (i64::MAX as f64).next_down();
    let cut = times.f_ceil()?.f_clamp(i64::MIN as f64, limit)?.f_to_kind(Kind::Int64)?;
    Ok(cut.f_masked_fill(&times.f_gt(limit)?, i64::MAX)?)
}

/// The positions that sort each row by `keys`, stably; `None` if all rows are sorted as they are.
fn order_by_time(edges: &Relation, keys: &Tensor) -> Result<Option<Tensor>> {
    if !cuda::holds(keys) {
        let (indptr, keys) =
            (Array::vector("indptr", &edges.indptr)?, Array::vector("time", keys)?);
        let indptr = indptr.ids()?;
        return with_ids!(|indptr| {
            period::order_by_time(indptr, keys.ids_as()?)?
                .map(|order| order.into_tensor())
                .transpose()
        });
    }
    let by_time = keys.f_argsort_stable(true, 0, false)?;
    let by_row =
        index_select(&edges.destinations()?, &by_time)?.f_argsort_stable(true, 0, false)?;
    let order = index_select(&by_time, &by_row)?.f_to_kind(edges.indptr.f_kind()?)?;
    Ok((!index_select(keys, &order)?.f_equal(keys)?).then_some(order))
}

impl Timeline {
    fn new(edges: &Relation, name: &str, times: &Tensor, of_sources: bool) -> Result<Self> {
        let thing = if of_sources { "node" } else { "edge" };
        let name = format!("{thing} attribute '{name}'");
        let kind = kind_of_times(&name, times)?;
        if is_floating(kind) {
            settle(&any_nan(&name, times)?)?;
        }
        cuda::ensure_same_device(("the graph", &edges.indices), (&name, times))?;
        edges.ensure_valid()?;
        let keys = keys_of(times)?;
        let keys = if of_sources { index_select(&keys, &edges.indices)? } else { keys };
        Described::vector(&name, &keys)?.ensure_len(edges.num_edges, "edges")?;
        let order = order_by_time(edges, &keys)?;
        let place = |keys| cuda::placed_like(keys, &edges.indptr).map(Shared::from);
        let Some(order) = order else {
            return Ok(Self {
                kind,
                keys: place(keys)?,
                sorted: None,
                weighted: Cached::default(),
            });
        };
        let keys = place(index_select(&keys, &order)?)?;
        let sorted = Arc::new(edges.reordered(&order)?);
        Ok(Self { kind, keys, sorted: Some((order.into(), sorted)), weighted: Cached::default() })
    }

    /// `edges` in this order, with the attribute `weight` if they have it, unless nothing moves.
    pub(super) fn sorted(
        &self,
        edges: &Relation,
        weight: Option<&str>,
    ) -> Result<Option<Arc<Relation>>> {
        let Some((order, sorted)) = &self.sorted else { return Ok(None) };
        let Some((name, weights)) = weight.and_then(|name| edges.attributes.get_key_value(name))
        else {
            return Ok(Some(Arc::clone(sorted)));
        };
        let with_weights = || {
            let values = index_select(&weights.values.f_detach()?, order)?;
            let values = cuda::placed_like(values, &edges.indptr)?.into();
            let attributes = [(name.clone(), Attribute { values, indexes: Arc::default() })].into();
            Ok(Relation { attributes, ..Relation::clone(sorted) })
        };
        let with_weights = self.weighted.get_weighted(&[], &weights.values, with_weights)?;
        // Two names can share one tensor.
        let attributes = [(name.clone(), with_weights.attributes[0].clone())].into();
        Ok(Some(Arc::new(Relation { attributes, ..Relation::clone(&with_weights) })))
    }

    /// A row for each of `times`: the first key that it sees, and the first that it does not. It
    /// means nothing until the `doubts` are settled.
    pub(super) fn bounds(
        &self,
        times: &Tensor,
        window: Option<Window>,
        doubts: &mut Vec<Doubt>,
    ) -> Result<Tensor> {
        let (kind, mut times) = (kind_of_times("times", times)?, times.f_detach()?);
        let has_floats = is_floating(kind);
        if has_floats {
            doubts.push(any_nan("times", &times)?);
        }
        let (start, end) = if is_floating(self.kind) {
            // Rounded as the edges' times were, or an event could seem earlier than itself. For the
            // same reason, a coarser time stands for the earliest one that rounds to it.
            let mut end = times.f_to_kind(self.kind)?.f_to_kind(Kind::Double)?;
            let given = std::mem::replace(&mut times, end.shallow_clone());
            if has_floats && digits(kind) < digits(self.kind) {
                let below = given.f_nextafter(&given.f_full_like(f64::NEG_INFINITY)?)?;
                let [given, below] = [given, below].map(|it| it.f_to_kind(Kind::Double));
                end = given?.f_add(&below?)?.f_div_scalar(2.0)?;
            }
            let start = window
                .map(|window| keys_of(&times.f_sub_scalar(window.real())?.f_to_kind(self.kind)?));
            (start, keys_of(&end)?)
        } else if has_floats {
            let times = times.f_to_kind(Kind::Double)?;
            doubts.push(any_coarse(&times, kind)?);
            (window.map(|window| ceiling(&times.f_sub_scalar(window.real())?)), ceiling(&times)?)
        } else {
            let times = keys_of(&times)?;
            let back = |times: &Tensor, by: i64| times.f_clamp_min(i64::MIN + by)?.f_sub_scalar(by);
            // In three steps, since a window can be longer than the greatest int64.
            let before = |window: u64| {
                let half = (window / 2) as i64;
                Ok(back(&back(&back(&times, half)?, half)?, (window % 2) as i64)?)
            };
            (window.map(|window| before(window.whole())), times.shallow_clone())
        };
        let start = start.unwrap_or_else(|| Ok(end.f_full_like(i64::MIN)?))?;
        Ok(Tensor::f_stack(&[start, end], 1)?)
    }
}

impl Graph {
    /// The relation's edges by their attribute `name`, or else by that of their sources.
    pub(super) fn timeline(&self, edges: &Relation, name: &str) -> Result<Option<Arc<Timeline>>> {
        let of_sources = self.nodes[edges.source].attributes.get(name);
        let (cached, times, of_sources) = match (edges.attributes.get(name), of_sources) {
            (Some(times), _) => (&times.indexes.timeline, &times.values, false),
            (None, Some(times)) => (&edges.indexes.timeline, times, true),
            (None, None) => return Ok(None),
        };
        let build = || Timeline::new(edges, name, times, of_sources);
        cached.get_weighted(&edges.structure(), times, build).map(Some)
    }

    /// Fails unless the nodes or the edges of some type have the attribute.
    pub(super) fn ensure_time_attribute(&self, name: &str) -> Result<()> {
        let of_edges = self.relations.iter().flat_map(|edges| edges.attributes.keys());
        let of_nodes = self.nodes.iter().flat_map(|nodes| nodes.attributes.keys());
        let known: Vec<_> = of_edges.chain(of_nodes).collect();
        if known.iter().any(|known| *known == name) {
            return Ok(());
        }
        Err(crate::state::no_such_attribute(name, "edge or node", known.into_iter()))
    }
}
