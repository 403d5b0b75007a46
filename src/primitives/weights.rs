//! An attribute in use as weights, and its checks.

use crate::cpu::column::Column;
use crate::runtime::error::Result;
use crate::runtime::tensor::{ArgumentInfo, Array};
use tch::{Kind, Tensor};

/// An edge attribute in use as weights.
pub(crate) struct Weights<'a>(Array<'a>);

impl<'a> Weights<'a> {
    pub(crate) fn new(name: &'a str, tensor: &'a Tensor, num_edges: usize) -> Result<Self> {
        Self::check(name, tensor, num_edges)?;
        Array::strided(name, tensor).map(Self).map_err(|error| error.within("for weighting"))
    }

    /// Checks the length and the dtype, on any device.
    pub(crate) fn check(name: &str, tensor: &Tensor, num_edges: usize) -> Result<()> {
        let check = || {
            let weights = ArgumentInfo::vector(name, tensor)?;
            weights.ensure_len(num_edges, "edges")?;
            if !(weights.is_floating() || weights.kind() == Some(Kind::Bool)) {
                return Err(weights.wrong_dtype("bool or floating (convert it with .float())"));
            }
            Ok(())
        };
        check().map_err(|error| error.within("for weighting"))
    }

    /// Whether all of a GPU's weights are finite and not negative. It waits for the answer.
    pub(crate) fn are_valid_on_gpu(weights: &Tensor) -> Result<bool> {
        let are_valid = weights.f_isfinite()?.f_logical_and(&weights.f_ge(0)?)?.f_all()?;
        Ok(are_valid.f_int64_value(&[])? != 0)
    }

    pub(crate) fn column(&self) -> Result<Column<'_>> {
        self.0.column()
    }
}
