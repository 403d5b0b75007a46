//! The attributes and the names of new rows, checked against the old ones and copied in their
//! dtypes.

use std::collections::BTreeSet;

use tch::{Kind, Tensor};

use crate::graph::Graph;
use crate::graph::attribute::flattened;
use crate::graph::dates::any_finer;
use crate::graph::indexes::time_keys::checked_keys;
use crate::runtime::error::{Error, Result, ensure, error};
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
    /// The attributes that have to change, in a type with `count` rows: whole seconds that get
    /// fractions; or, if there are no rows, any that do not fit.
    pub(super) fn misfits<'a>(
        &self,
        graph: &Graph,
        count: usize,
        old: impl Fn(&str) -> Option<&'a Shared>,
    ) -> Result<Vec<&String>> {
        let mut misfits = Vec::new();
        for (name, values) in self.attributes {
            let (old, holds_dates) = (old(name), graph.dates.contains(&(self.key)(name)));
            let is_misfit = match count {
                0 if !holds_dates && (self.dates.contains(name) || graph.has_dates_named(name)) => {
                    true
                }
                0 => old.is_none_or(|old| conformed(values, old).is_err()),
                _ => {
                    holds_dates && old.is_some_and(|it| !holds_floats(it)) && has_fractions(values)?
                }
            };
            misfits.extend(is_misfit.then_some(name));
        }
        Ok(misfits)
    }

    /// A copy of the new rows of each of the `old` attributes, in its dtype. One that `has_served`
    /// as times takes no NaN, which would spoil every later version.
    pub(super) fn columns<'a>(
        &self,
        graph: &Graph,
        old: impl Iterator<Item = (&'a String, &'a Shared)> + Clone,
        has_served: impl Fn(&str) -> bool,
    ) -> Result<Vec<Tensor>> {
        let Self { thing, count, .. } = *self;
        if let Some(name) = self.attributes.keys().find(|name| old.clone().all(|it| it.0 != *name))
        {
            return Err(no_such_attribute(name, thing, old.map(|it| it.0)));
        }
        let column = |(name, old): (&String, &Shared)| {
            let missing = || {
                error!(
                    "{thing}_attributes needs '{name}' too, with a row for each of the {count} new \
                     {thing}s"
                )
            };
            let values = self.attributes.get(name).ok_or_else(missing)?;
            let (holds_dates, are_dates) =
                (graph.dates.contains(&(self.key)(name)), self.dates.contains(name));
            ensure!(
                holds_dates || !are_dates,
                "{thing} attribute '{name}' is given as dates, but the graph has plain numbers \
                 there, of no known unit; give numbers in that unit"
            );
            if holds_dates && !are_dates {
                any_finer(name, &values.f_flatten(0, -1)?)?;
            }
            if holds_floats(values) && (holds_dates || name == "time" || has_served(name)) {
                _ = checked_keys(
                    &format!("{thing}_attributes['{name}']"),
                    &values.f_flatten(0, -1)?,
                )?;
            }
            conformed(values, old)
                .map_err(|error| error.within(format!("{thing} attribute '{name}'")))
        };
        old.clone().map(column).collect()
    }
}

fn holds_floats(values: &Tensor) -> bool {
    values.f_kind().is_ok_and(is_floating)
}

pub(super) fn has_fractions(values: &Tensor) -> Result<bool> {
    Ok(holds_floats(values) && !values.f_floor()?.f_equal(values)?)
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
    ensure!(old.dim() > 0, "it has been turned into a scalar since the graph was built");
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
    // Integers that wrap round come back the same, but with another sign in between.
    let signs = |values: &Tensor| values.f_to_kind(Kind::Double)?.f_sign();
    let is_same = || {
        Ok::<_, Error>(
            copy_as(&copy, values)?.f_equal(values)? && signs(&copy)?.f_equal(&signs(values)?)?,
        )
    };
    ensure!(
        dtypes[0] == dtypes[1] || are_floats || is_same()?,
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
