//! Reads a node or edge attribute of any number type and stride in place, without converting it
//! first.

use half::{bf16, f16};

use super::csr::Span;
use crate::runtime::error::Result;
use crate::runtime::simd::prefetch_run;
use crate::runtime::tensor::Array;
use crate::runtime::{memory, parallel};
use bytemuck::Pod;
use tch::Kind;

#[derive(Clone, Copy)]
pub(crate) struct Strided<'a, T> {
    pub(crate) data: &'a [T],
    pub(crate) stride: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Column<'a> {
    /// Bools too.
    U8(Strided<'a, u8>),
    I8(Strided<'a, i8>),
    I16(Strided<'a, i16>),
    I32(Strided<'a, i32>),
    I64(Strided<'a, i64>),
    F16(Strided<'a, f16>),
    Bf16(Strided<'a, bf16>),
    F32(Strided<'a, f32>),
    F64(Strided<'a, f64>),
}

/// Maps a float to an integer, so that the integers compare as the floats do.
#[inline(always)]
pub(crate) fn ordered_bits(real: f64) -> i64 {
    let bits = real.to_bits() as i64;
    bits ^ ((bits >> 63) & i64::MAX)
}

trait Number: Copy {
    fn real(self) -> f64;

    #[inline(always)]
    fn order(self) -> Option<i64> {
        // Adding 0 turns -0 into 0.
        Some(self.real() + 0.0).filter(|real| !real.is_nan()).map(ordered_bits)
    }

    #[inline(always)]
    fn floor(self) -> i64 {
        let real = self.real();
        if real.is_nan() { i64::MAX } else { real.floor() as i64 }
    }
}

macro_rules! impl_number {
    (integers $($integer:ty),*; floats $($float:ty),*) => {
        $(impl Number for $integer {
            #[inline(always)]
            fn real(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn floor(self) -> i64 {
                self.into()
            }

            #[inline(always)]
            fn order(self) -> Option<i64> {
                Some(self.into())
            }
        })*
        $(impl Number for $float {
            #[inline(always)]
            fn real(self) -> f64 {
                self.into()
            }
        })*
    };
}

impl_number!(integers u8, i8, i16, i32, i64; floats f16, bf16, f32, f64);

macro_rules! each_type {
    ($column:expr, |$values:ident| $body:expr) => {
        match $column {
            Column::U8($values) => $body,
            Column::I8($values) => $body,
            Column::I16($values) => $body,
            Column::I32($values) => $body,
            Column::I64($values) => $body,
            Column::F16($values) => $body,
            Column::Bf16($values) => $body,
            Column::F32($values) => $body,
            Column::F64($values) => $body,
        }
    };
}

impl<T: Copy> Strided<'_, T> {
    #[inline(always)]
    fn get(&self, index: usize) -> T {
        self.data[index * self.stride]
    }
}

impl Column<'_> {
    #[inline]
    pub(crate) fn real(&self, index: usize) -> f64 {
        each_type!(self, |values| values.get(index).real())
    }

    /// The value rounded down, so that `floor < t` is exactly `value < t` for an integer `t`. NaN
    /// becomes `i64::MAX`, so that the comparison is always false.
    #[inline]
    pub(crate) fn floor(&self, index: usize) -> i64 {
        each_type!(self, |values| Number::floor(values.get(index)))
    }

    /// An integer that sorts exactly as the value does, or `None` for NaN.
    #[inline(always)]
    pub(crate) fn order(&self, index: usize) -> Option<i64> {
        each_type!(self, |values| values.get(index).order())
    }

    /// Replaces `out` with the values in `span`.
    #[inline(always)]
    pub(crate) fn read(&self, span: Span, out: &mut Vec<f64>) -> Result<()> {
        out.clear();
        memory::reserve(out, span.len())?;
        parallel::in_pieces(
            span.range(),
            #[inline(always)]
            |piece| {
                each_type!(self, |values| if values.stride == 1 {
                    out.extend(values.data[piece].iter().map(|value| value.real()));
                } else {
                    out.extend(piece.map(|index| values.get(index).real()));
                });
                Ok(())
            },
        )
    }

    /// Counts the values in `span` that are not zero, and stops at `limit`.
    pub(crate) fn count_nonzero(&self, span: Span, limit: usize) -> usize {
        each_type!(self, |values| {
            span.range().filter(|&index| values.get(index).real() != 0.0).take(limit).count()
        })
    }

    /// The end of the run of values in `span` that equal its first.
    pub(crate) fn run_end(&self, span: Span) -> usize {
        each_type!(self, |values| {
            let first = values.get(span.start);
            let mut rest = span.start + 1..span.end;
            rest.find(|&index| values.get(index) != first).unwrap_or(span.end)
        })
    }

    #[inline]
    pub(crate) fn prefetch(&self, span: Span, lines: usize) {
        each_type!(self, |values| {
            let stride = values.stride;
            prefetch_run(values.data, span.start * stride, span.len() * stride, lines);
        });
    }
}

impl Array<'_> {
    /// The values of an integer, floating or bool tensor.
    pub(crate) fn column(&self) -> Result<Column<'_>> {
        Ok(match self.kind() {
            Some(Kind::Uint8 | Kind::Bool) => Column::U8(self.with_stride()),
            Some(Kind::Int8) => Column::I8(self.with_stride()),
            Some(Kind::Int16) => Column::I16(self.with_stride()),
            Some(Kind::Int) => Column::I32(self.with_stride()),
            Some(Kind::Int64) => Column::I64(self.with_stride()),
            Some(Kind::Half) => Column::F16(self.with_stride()),
            Some(Kind::BFloat16) => Column::Bf16(self.with_stride()),
            Some(Kind::Float) => Column::F32(self.with_stride()),
            Some(Kind::Double) => Column::F64(self.with_stride()),
            _ => return Err(self.wrong_dtype("of a real number type")),
        })
    }

    fn with_stride<T: Pod>(&self) -> Strided<'_, T> {
        Strided { data: self.slice(), stride: self.stride() }
    }
}
