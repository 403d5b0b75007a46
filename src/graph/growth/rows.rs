//! The attributes and the names of new rows, checked against the old ones and copied in their dtypes.

use std::collections::BTreeSet;

use tch::{Kind, Tensor};

use crate::graph::Graph;
use crate::graph::attribute::flattened;
use crate::graph::dates::any_finer;
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::tensor::{self, Shared, is_floating};
use crate::runtime::torch;
use crate::storage::state::{self, Attributes, no_such_attribute};

/// The new rows of one type of nodes or edges.
pub(super) struct NewRows<'a> {
    /// "node" or "edge".
    pub(super) thing: &'a str,
    pub(super) count: usize,
    pub(super) attributes: &'a Attributes,
    pub(super) dates: &'a BTreeSet<String>,
    /// The key of an attribute among a graph's dates.
    pub(super) key: Box<dyn Fn(&str) -> String>,
}

impl NewRows<'_> {
    /// The attributes that hold dates in whole seconds, and now get fractions.
    pub(super) fn finer_dates<'a>(
        &self,
        graph: &Graph,
        old: impl Fn(&str) -> Option<&'a Shared>,
    ) -> Result<Vec<&String>> {
        let mut finer = Vec::new();
        for (name, values) in
            self.attributes.iter().filter(|it| graph.dates.contains(&(self.key)(it.0)))
        {
            let is_whole =
                old(name).is_some_and(|old| old.f_kind().is_ok_and(|it| !is_floating(it)));
            if is_whole
                && values.f_kind().is_ok_and(is_floating)
                && !values.f_floor()?.f_equal(values)?
            {
                finer.push(name);
            }
        }
        Ok(finer)
    }

    /// The attributes to replace, in a type that has `count` rows. With none, it takes on those given.
    pub(super) fn retyped<'a>(
        &self,
        graph: &Graph,
        count: usize,
        old: impl Fn(&str) -> Option<&'a Shared>,
        dates: &mut BTreeSet<String>,
    ) -> Result<Attributes> {
        if count == 0 {
            dates.extend(self.dates.iter().map(|name| (self.key)(name)));
            let empty = |values: &Tensor| copy_as(&values.f_narrow(0, 0, 0)?, values);
            return self
                .attributes
                .iter()
                .map(|(name, it)| Ok((name.clone(), empty(it)?)))
                .collect();
        }
        let finer =
            self.finer_dates(graph, &old)?.into_iter().filter_map(|it| Some((it, old(it)?)));
        finer.map(|(name, old)| Ok((name.clone(), ids::converted(old, Kind::Double)?))).collect()
    }

    /// A copy of the new rows of each of the `old` attributes, in its dtype.
    pub(super) fn columns<'a>(
        &self,
        graph: &Graph,
        old: impl Iterator<Item = (&'a String, &'a Shared)> + Clone,
    ) -> Result<Vec<Tensor>> {
        let Self { thing, count, .. } = *self;
        if let Some(name) = self.attributes.keys().find(|name| old.clone().all(|it| it.0 != *name))
        {
            return Err(no_such_attribute(name, thing, old.map(|it| it.0)));
        }
        let column = |(name, old): (&String, &Shared)| {
            let missing = || {
                error!(
                    "{thing}_attributes needs '{name}' too, with a row for each of the {count} new {thing}s"
                )
            };
            let values = self.attributes.get(name).ok_or_else(missing)?;
            let (holds_dates, are_dates) =
                (graph.dates.contains(&(self.key)(name)), self.dates.contains(name));
            ensure!(
                holds_dates || !are_dates,
                "{thing} attribute '{name}' is given as dates, but the graph has plain numbers there, of no \
                 known unit; give numbers in that unit"
            );
            if holds_dates && !are_dates {
                any_finer(name, &values.f_flatten(0, -1)?)?;
            }
            conformed(values, old)
                .map_err(|error| error.within(format!("{thing} attribute '{name}'")))
        };
        old.clone().map(column).collect()
    }
}

/// A contiguous copy of `values`, with the dtype and the device of `like`.
pub(super) fn copy_as(values: &Tensor, like: &Tensor) -> Result<Tensor> {
    let copy = torch::empty_of_dtype(like, values.numel(), torch::layout_of(like)?.dtype)?;
    let mut copy = copy.f_view(&values.size()[..])?;
    copy.f_copy_(&values.f_detach()?)?;
    Ok(copy)
}

/// A copy of `values` as rows of `old`. Only a float may be rounded, and only to a float.
fn conformed(values: &Tensor, old: &Tensor) -> Result<Tensor> {
    let (given, wanted) = (flattened(values)?.size(), flattened(old)?.size());
    ensure!(
        given[1..] == wanted[1..],
        "the new rows have shape {:?}, but the old ones {:?}",
        &given[1..],
        &wanted[1..]
    );
    let copy = copy_as(values, old)?;
    let dtypes = [torch::layout_of(values)?.dtype, torch::layout_of(old)?.dtype];
    let are_floats =
        dtypes.iter().all(|&it| tensor::kind_of_code(it.into()).is_some_and(is_floating));
    ensure!(
        dtypes[0] == dtypes[1] || are_floats || copy_as(&copy, values)?.f_equal(values)?,
        "it is {}, which cannot hold the new {} values; build the graph with a dtype that can",
        torch::dtype_name(dtypes[1])?,
        torch::dtype_name(dtypes[0])?
    );
    Ok(copy.f_view(&[&given[..1], &old.size()[1..]].concat()[..])?)
}

/// Copies of the tensors of `count` new names, with lengths in place of offsets.
pub(super) fn name_columns(
    old: &state::SharedAttributes,
    new: Option<&Attributes>,
    count: usize,
) -> Result<Vec<Tensor>> {
    let Some(new) = new else {
        ensure!(
            old.is_empty(),
            "the nodes have names, so node_names needs one for each of the {count} new nodes"
        );
        return Ok(Vec::new());
    };
    ensure!(!old.is_empty(), "the nodes have no names, so new ones cannot have any");
    ensure!(
        old.keys().eq(new.keys()),
        "the new names must be like the old ones: integers, strings or bytes"
    );
    let column = |(key, values): (&String, &Tensor)| match key.as_str() {
        "offsets" => Ok(values.f_diff(1, 0, None::<Tensor>, None::<Tensor>)?),
        _ => copy_as(values, values),
    };
    new.iter().map(column).collect()
}
