//! Turning an index into named arrays for a file, and making it again on that file's mapping.

use std::sync::Arc;

use bytemuck::Pod;
use indexmap::IndexMap;
use tch::{Kind, Tensor};

use super::error::{Error, Result, error};
use super::memory::{self, Buffer};
use super::tensor::{Array, Shared, code_of_kind, kind_of_code};
use super::torch;

pub(crate) enum Piece<'a> {
    /// With the alignment that they need, which is 1, 4 or 8.
    Bytes(&'a [u8], usize),
    Words(Vec<i64>),
    Tensor(&'a Tensor),
}

pub(crate) type Pieces<'a> = Vec<(String, Piece<'a>)>;
/// The tensors that a file has for some pieces, by name.
pub(crate) type Tensors = IndexMap<String, Tensor>;

/// Changing what a type saves needs a new version in `graph/indexes/saved.rs`.
pub(crate) trait Stored: Send + Sync + 'static {
    /// Appends pieces whose names start with `name`.
    fn save<'a>(&'a self, name: &str, out: &mut Pieces<'a>);

    fn load(name: &str, tensors: &Tensors) -> Result<Self>
    where
        Self: Sized;
}

pub(crate) fn damaged(name: &str) -> Error {
    error!("it is damaged: '{name}' of an index is missing or has the wrong form")
}

/// Implements [`Stored`] for a struct, field by field. Those after a `;` get their defaults.
macro_rules! stored {
    ($type:ty { $($field:ident),+ $(; $($other:ident),+)? }) => {
        impl $crate::runtime::stored::Stored for $type {
            fn save<'a>(&'a self, name: &str, out: &mut $crate::runtime::stored::Pieces<'a>) {
                $($crate::runtime::stored::Stored::save(
                    &self.$field, &format!("{name}.{}", stringify!($field)), out);)+
            }

            fn load(
                name: &str,
                tensors: &$crate::runtime::stored::Tensors,
            ) -> $crate::runtime::error::Result<Self> {
                Ok(Self {
                    $($field: $crate::runtime::stored::Stored::load(
                        &format!("{name}.{}", stringify!($field)), tensors)?,)+
                    $($($other: Default::default(),)+)?
                })
            }
        }
    };
}

pub(crate) use stored;

impl Stored for Shared {
    fn save<'a>(&'a self, name: &str, out: &mut Pieces<'a>) {
        out.push((name.into(), Piece::Tensor(self)));
    }

    fn load(name: &str, tensors: &Tensors) -> Result<Self> {
        tensors.get(name).map(Self::of).ok_or_else(|| damaged(name))
    }
}

impl<T: Pod + Send + Sync> Stored for Buffer<T> {
    fn save<'a>(&'a self, name: &str, out: &mut Pieces<'a>) {
        out.push((name.into(), Piece::Bytes(bytemuck::cast_slice(self), align_of::<T>())));
    }

    fn load(name: &str, tensors: &Tensors) -> Result<Self> {
        let tensor = Shared::load(name, tensors)?;
        let layout = torch::layout_of(&tensor)?;
        if layout.len == 0 {
            return Ok(Self::default());
        }
        torch::mapped_from(&tensor, &layout)
            .cloned()
            .and_then(Self::on_file)
            .ok_or_else(|| damaged(name))
    }
}

/// A short list, which is copied.
impl<T: Pod + Send + Sync> Stored for Vec<T> {
    fn save<'a>(&'a self, name: &str, out: &mut Pieces<'a>) {
        out.push((name.into(), Piece::Bytes(bytemuck::cast_slice(self), align_of::<T>())));
    }

    fn load(name: &str, tensors: &Tensors) -> Result<Self> {
        memory::collect(Buffer::<T>::load(name, tensors)?.iter().copied())
    }
}

fn words<const N: usize>(name: &str, tensors: &Tensors) -> Result<[i64; N]> {
    let tensor = Shared::load(name, tensors)?;
    let array = Array::vector(name, &tensor)?;
    array.ids_as::<i64>()?.try_into().map_err(|_| damaged(name))
}

macro_rules! as_words {
    ($($type:ty: $to:expr, $from:expr;)+) => {$(
        impl Stored for $type {
            fn save<'a>(&'a self, name: &str, out: &mut Pieces<'a>) {
                out.push((name.into(), Piece::Words($to(*self).to_vec())));
            }

            fn load(name: &str, tensors: &Tensors) -> Result<Self> {
                $from(words(name, tensors)?).ok_or_else(|| damaged(name))
            }
        }
    )+};
}

as_words! {
    usize: |it| [it as i64], |[word]: [i64; 1]| usize::try_from(word).ok();
    bool: |it| [i64::from(it)], |[word]: [i64; 1]| Some(word != 0);
    Kind: |it| [i64::from(code_of_kind(it))], |[word]: [i64; 1]| kind_of_code(word);
    [i64; 2]: |it: [i64; 2]| it, Some;
}

impl<T: Stored> Stored for Option<T> {
    fn save<'a>(&'a self, name: &str, out: &mut Pieces<'a>) {
        out.push((format!("{name}.is_some"), Piece::Words(vec![self.is_some().into()])));
        self.iter().for_each(|value| value.save(name, out));
    }

    fn load(name: &str, tensors: &Tensors) -> Result<Self> {
        bool::load(&format!("{name}.is_some"), tensors)?.then(|| T::load(name, tensors)).transpose()
    }
}

impl<T: Stored> Stored for Arc<T> {
    fn save<'a>(&'a self, name: &str, out: &mut Pieces<'a>) {
        T::save(self, name, out);
    }

    fn load(name: &str, tensors: &Tensors) -> Result<Self> {
        T::load(name, tensors).map(Self::new)
    }
}
