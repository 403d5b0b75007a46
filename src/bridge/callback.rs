//! Calls that need the caller's help while they run, such as its process group or its progress bar.
//!
//! They get it from an op that Python defines, `graphbolt_python::call_back`. An argument named
//! `callback` tells that op which of its functions is meant.

use tch::Tensor;

use super::ffi::{self, Value};
use super::value::{FromValue, IntoValue};
use crate::runtime::error::{Result, error};

pub(super) struct Callback(i64);

impl FromValue for Callback {
    fn from_value(value: &Value) -> Result<Self> {
        i64::from_value(value).map(Self)
    }
}

impl Callback {
    pub(super) fn tell(&self, first: &[i64], second: &[i64]) -> Result<()> {
        self.call(&Tensor::f_from_slice::<u8>(&[])?, first, second).map(drop)
    }

    pub(super) fn call(&self, data: &Tensor, first: &[i64], second: &[i64]) -> Result<Tensor> {
        let mut stack = ffi::new_stack();
        self.0.push(stack.pin_mut());
        data.shallow_clone().push(stack.pin_mut());
        for numbers in [first, second] {
            IntoValue::push(numbers.to_vec(), stack.pin_mut());
        }
        ffi::call_op("graphbolt_python::call_back", stack.pin_mut())?;
        // Python keeps its exception, and raises it in the place of this.
        Option::from_value(ffi::peek(&stack, 0)?)?.ok_or_else(|| error!("the callback failed"))
    }
}
