//! Conversions between torch's values and Rust's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::pin::Pin;

use indexmap::IndexMap;
use tch::{Kind, Tensor};

use super::ffi::{self, Item, Stack, Value};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::{memory, tensor, torch};
use crate::storage::state::Attributes;

/// About what a call allocates in small pieces, which cannot fail, for each tensor, name or list in
/// a list.
const ITEM_BYTES: usize = 512;

pub(super) trait FromValue: Sized {
    fn from_value(value: &Value) -> Result<Self>;
}

pub(super) trait IntoValue {
    /// Pushes exactly one value.
    fn push(self, out: Pin<&mut Stack>);
}

/// What a list or dict can hold.
pub(super) trait Element: IntoValue {
    const ITEM: Item;
}

impl FromValue for bool {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(ffi::to_bool(value)?)
    }
}

impl FromValue for i64 {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(ffi::to_int(value)?)
    }
}

/// A seed: the same bits, unsigned.
impl FromValue for u64 {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(ffi::to_int(value)? as u64)
    }
}

/// The position of a type. A negative one becomes huge, and is refused where it is used.
impl FromValue for usize {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(ffi::to_int(value)? as usize)
    }
}

impl FromValue for f64 {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(ffi::to_float(value)?)
    }
}

impl FromValue for Kind {
    fn from_value(value: &Value) -> Result<Self> {
        let code = ffi::to_int(value)?;
        tensor::kind_of_code(code)
            .ok_or_else(|| error!("dtype {code} is not supported; use int32 or int64"))
    }
}

impl FromValue for String {
    fn from_value(value: &Value) -> Result<Self> {
        let text = ffi::to_text(value)?;
        text.to_str().map(str::to_owned).map_err(|_| error!("the name '{text}' is not UTF-8"))
    }
}

/// Python passes a path that is not UTF-8 as bytes.
impl FromValue for PathBuf {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(OsStr::from_bytes(ffi::to_text(value)?.as_bytes()).into())
    }
}

impl FromValue for Tensor {
    fn from_value(value: &Value) -> Result<Self> {
        Ok(torch::from_native(ffi::to_tensor(value)?))
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Result<Self> {
        if ffi::is_none(value) { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

fn item<T: FromValue>(items: &Stack, position: usize) -> Result<T> {
    T::from_value(ffi::peek(items, position)?)
}

impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: &Value) -> Result<Self> {
        let items = ffi::to_items(value)?;
        if std::mem::needs_drop::<T>() && ffi::depth(&items) > 1024 {
            let bytes = ffi::depth(&items) * ITEM_BYTES;
            ensure!(memory::has_room(bytes), Memory, "a list is too long to allocate for");
        }
        let mut values = Vec::new();
        memory::reserve(&mut values, ffi::depth(&items))?;
        for at in 0..ffi::depth(&items) {
            Vec::push(&mut values, item(&items, at)?);
        }
        Ok(values)
    }
}

impl<T: FromValue> FromValue for IndexMap<String, T> {
    fn from_value(value: &Value) -> Result<Self> {
        let items = ffi::to_items(value)?;
        (0..ffi::depth(&items))
            .step_by(2)
            .map(|at| Ok((item(&items, at)?, item(&items, at + 1)?)))
            .collect()
    }
}

impl IntoValue for () {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_none(out);
    }
}

impl IntoValue for bool {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_bool(out, self);
    }
}

impl IntoValue for i64 {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_int(out, self);
    }
}

impl IntoValue for String {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_text(out, &self);
    }
}

impl IntoValue for Tensor {
    fn push(self, out: Pin<&mut Stack>) {
        ffi::push_tensor(out, torch::as_native(&self));
    }
}

impl<T: IntoValue> IntoValue for Option<T> {
    fn push(self, out: Pin<&mut Stack>) {
        match self {
            Some(value) => value.push(out),
            None => ffi::push_none(out),
        }
    }
}

impl<T: Element> IntoValue for Vec<T> {
    fn push(self, mut out: Pin<&mut Stack>) {
        let count = self.len();
        self.into_iter().for_each(|value| value.push(out.as_mut()));
        ffi::pack_list(out, count, T::ITEM);
    }
}

impl<T: Element> IntoValue for IndexMap<String, T> {
    fn push(self, mut out: Pin<&mut Stack>) {
        let count = self.len();
        for (key, value) in self {
            IntoValue::push(key, out.as_mut());
            value.push(out.as_mut());
        }
        ffi::pack_dict(out, count, T::ITEM);
    }
}

impl Element for i64 {
    const ITEM: Item = Item::Int;
}

impl Element for Vec<i64> {
    const ITEM: Item = Item::IntList;
}

impl Element for String {
    const ITEM: Item = Item::Text;
}

impl Element for Tensor {
    const ITEM: Item = Item::Tensor;
}

impl Element for Vec<Tensor> {
    const ITEM: Item = Item::TensorList;
}

impl Element for Attributes {
    const ITEM: Item = Item::TensorDict;
}

macro_rules! impl_tuple {
    ($($type:ident $at:tt),+) => {
        impl<$($type: FromValue),+> FromValue for ($($type,)+) {
            fn from_value(value: &Value) -> Result<Self> {
                let items = ffi::to_items(value)?;
                Ok(($(item::<$type>(&items, $at)?,)+))
            }
        }

        impl<$($type: IntoValue),+> IntoValue for ($($type,)+) {
            fn push(self, mut out: Pin<&mut Stack>) {
                $(self.$at.push(out.as_mut());)+
                ffi::pack_tuple(out, [$($at),+].len());
            }
        }
    };
}

impl_tuple!(A 0, B 1);
impl_tuple!(A 0, B 1, C 2);
impl_tuple!(A 0, B 1, C 2, D 3);
impl_tuple!(A 0, B 1, C 2, D 3, E 4);
impl_tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
impl_tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
impl_tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
