//! Which attributes hold dates. A date is kept as Unix seconds, so a number that is asked of one
//! has to be in seconds too.

use tch::{Kind, Tensor};

use super::attribute::Attribute;
use super::indexes::time_keys::{DeferredCheck, kind_of_times, settle};
use super::{Graph, typed};
use crate::cpu::time::Window;
use crate::cuda;
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::tensor::{Array, is_floating};
use crate::storage::state::no_such_attribute;

/// The start of the year 10000. In milliseconds, every date since January 1978 is beyond it.
const MOST_SECONDS: f64 = 253_402_300_800.0;
/// From here on a number stands for "for ever", as the greatest int64 and infinity do.
const FOR_EVER: f64 = i64::MAX as f64;

pub(super) fn node_key(node_type: usize, name: &str) -> String {
    format!("node_attributes.{node_type}/{name}")
}

pub(crate) fn edge_key(edge_type: usize, name: &str) -> String {
    format!("edge_attributes.{edge_type}/{name}")
}

impl Graph {
    /// The same graph, knowing that a node attribute holds dates as Unix seconds. That is saved
    /// with it, and times that are plainly in a finer unit are then refused.
    pub fn with_node_dates(mut self, node_type: usize, name: &str) -> Result<Self> {
        let known = &typed(&self.nodes, node_type, "node")?.attributes;
        known.get(name).ok_or_else(|| no_such_attribute(name, "node", known.keys()))?;
        self.dates.insert(node_key(node_type, name));
        Ok(self)
    }

    /// As [`Self::with_node_dates`], for an edge attribute.
    pub fn with_edge_dates(mut self, edge_type: usize, name: &str) -> Result<Self> {
        let known = &self.relation(edge_type)?.attributes;
        known.get(name).ok_or_else(|| no_such_attribute(name, "edge", known.keys()))?;
        self.dates.insert(edge_key(edge_type, name));
        Ok(self)
    }

    /// The attributes of that name that hold dates.
    fn dates_named(&self, name: &str) -> impl Iterator<Item = &Tensor> {
        let of_nodes = self
            .nodes
            .iter()
            .enumerate()
            .filter_map(move |(at, it)| Some((node_key(at, name), it.attributes.get(name)?)));
        let of_edges =
            self.relations.iter().enumerate().filter_map(move |(at, it)| {
                Some((edge_key(at, name), &it.attributes.get(name)?.rows))
            });
        of_nodes
            .chain(of_edges)
            .filter(|(key, _)| self.dates.contains(key))
            .map(|(_, values)| &**values)
    }

    pub(super) fn has_dates_named(&self, name: &str) -> bool {
        self.dates_named(name).next().is_some()
    }

    pub(super) fn has_fractional_dates(&self, name: &str) -> bool {
        self.dates_named(name).any(|values| values.f_kind().is_ok_and(is_floating))
    }

    /// The same graph with float64 for the dates of that name, in all types, so that they compare.
    pub(super) fn with_fractional_dates(mut self, name: &str) -> Result<Self> {
        for (at, nodes) in self.nodes.iter_mut().enumerate() {
            if let Some(values) =
                nodes.attributes.get_mut(name).filter(|_| self.dates.contains(&node_key(at, name)))
            {
                *values = ids::converted(values, Kind::Double)?.into();
            }
        }
        for (at, edges) in self.relations.iter_mut().enumerate() {
            if let Some(it) =
                edges.attributes.get_mut(name).filter(|_| self.dates.contains(&edge_key(at, name)))
            {
                *it = Attribute::new(ids::converted(&it.rows, Kind::Double)?, Default::default())?;
            }
        }
        Ok(self)
    }

    /// Whether the time attribute `name` holds dates. It is an error if only some types' does.
    pub fn holds_dates(&self, name: &str) -> Result<bool> {
        self.ensure_time_attribute(name)?;
        if self.dates.is_empty() {
            return Ok(false);
        }
        let of_nodes = self.nodes.iter().enumerate().filter_map(|(at, nodes)| {
            let has = nodes.attributes.contains_key(name);
            has.then(|| (node_key(at, name), nodes.count, "nodes", &nodes.name))
        });
        let of_edges = self.relations.iter().enumerate().filter_map(|(at, edges)| {
            let has = edges.attributes.contains_key(name);
            has.then(|| (edge_key(at, name), edges.num_edges, "edges", &edges.name))
        });
        let (dates, numbers): (Vec<_>, Vec<_>) =
            of_nodes.chain(of_edges).partition(|holder| self.dates.contains(&holder.0));
        if let (Some(dated), Some(plain)) = (dates.first(), numbers.iter().find(|it| it.1 > 0)) {
            let [dated, plain] = [dated, plain].map(|(_, _, things, kind)| match self.typed {
                true => format!("the '{kind}' {things}"),
                false => format!("the {things}"),
            });
            return Err(error!(
                "attribute '{name}' holds dates for {dated}, but numbers of no known unit for \
                 {plain}; give both as dates when you build the graph"
            ));
        }
        Ok(!dates.is_empty())
    }

    /// Fails if the attribute `name` holds dates, and some of `times` cannot be seconds.
    pub fn check_times(&self, name: &str, times: &Tensor) -> Result<()> {
        if !self.holds_dates(name)? {
            return Ok(());
        }
        any_finer(name, times)?.as_ref().map_or(Ok(()), settle)
    }
}

/// Finds times that are plainly not in seconds. Taken as seconds, they would show the whole future.
/// Only on a GPU is the answer deferred.
pub(crate) fn any_finer(name: &str, times: &Tensor) -> Result<Option<DeferredCheck>> {
    kind_of_times("times", times)?;
    let error = || {
        error!(
            "attribute '{name}' holds dates, so a number in times is Unix seconds, but one is \
             beyond the year 9999, as milliseconds, nanoseconds and NaT are; pass the dates \
             themselves, or seconds"
        )
    };
    if !cuda::is_cuda(times) {
        let array = Array::strided("times", times)?;
        let column = array.column()?;
        let is_finer = |time: f64| time.abs() > MOST_SECONDS && time < FOR_EVER && time.is_finite();
        return if (0..array.len()).any(|at| is_finer(column.real(at))) {
            Err(error())
        } else {
            Ok(None)
        };
    }
    let times = times.f_detach()?.f_to_kind(Kind::Double)?;
    let is_finer = times.f_abs()?.f_gt(MOST_SECONDS)?.f_logical_and(&times.f_lt(FOR_EVER)?)?;
    Ok(Some((is_finer.f_logical_and(&times.f_isfinite()?)?.f_any()?, error())))
}

/// The same for a window.
pub(crate) fn ensure_seconds(name: &str, window: Window) -> Result<()> {
    ensure!(
        !(MOST_SECONDS..FOR_EVER).contains(&window.real()),
        "attribute '{name}' holds dates, so a number as window is seconds, but {} of them are over \
         8,000 years; pass a duration, or seconds",
        window.real()
    );
    Ok(())
}
