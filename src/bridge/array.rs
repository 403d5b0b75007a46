//! The schemas of the id-array routines.

use tch::Tensor;

use super::registry::Registry;
use crate::array::{self, Operand};
use crate::runtime::error::Result;

pub(super) fn register(registry: &mut Registry) {
    registry.op("array_new(int length, int bits=64) -> Tensor", array::new);
    registry.op("array_full(int value, int length, int bits=64) -> Tensor", array::full);
    registry.op("array_arange(int low, int high, int bits=64) -> Tensor", array::arange);
    registry.op("array_clone(Tensor a) -> Tensor", |a: Tensor| array::clone(&a));
    registry.op("array_as_bits(Tensor a, int bits) -> Tensor", |a: Tensor, bits| {
        array::as_bits(&a, bits)
    });
    arithmetic(registry, "add", |a, b| array::add(a, b));
    arithmetic(registry, "sub", |a, b| array::sub(a, b));
    arithmetic(registry, "mul", |a, b| array::mul(a, b));
    arithmetic(registry, "div", |a, b| array::div(a, b));
    registry
        .op("array_lt(Tensor a, int scalar) -> Tensor", |a: Tensor, scalar| array::lt(&a, scalar));

    type Binary = fn(&Tensor, &Tensor) -> Result<Tensor>;
    for (schema, function) in [
        ("array_hstack(Tensor a, Tensor b) -> Tensor", array::hstack as Binary),
        ("array_index_select(Tensor values, Tensor index) -> Tensor", array::index_select),
        ("array_scatter(Tensor values, Tensor indices) -> Tensor", array::scatter),
        ("array_repeat(Tensor values, Tensor repeats) -> Tensor", array::repeat),
    ] {
        registry.op(schema, move |a: Tensor, b: Tensor| function(&a, &b));
    }
    registry.op("array_relabel_(Tensor[] arrays) -> Tensor", |arrays: Vec<Tensor>| {
        array::relabel_(&arrays)
    });
    registry.op(
        "array_pack(Tensor values, int pad) -> (Tensor, Tensor, Tensor)",
        |values: Tensor, pad: i64| array::pack(&values, pad),
    );
    registry.op(
        "array_pack.float_pad(Tensor values, float pad) -> (Tensor, Tensor, Tensor)",
        |values: Tensor, pad: f64| array::pack(&values, pad),
    );
    registry.op(
        "array_concat_slices(Tensor values, Tensor lengths) -> (Tensor, Tensor)",
        |values: Tensor, lengths: Tensor| array::concat_slices(&values, &lengths),
    );
}

fn arithmetic(
    registry: &mut Registry,
    name: &str,
    function: for<'a> fn(Operand<'a>, Operand<'a>) -> Result<Tensor>,
) {
    registry
        .op(&format!("array_{name}(Tensor a, Tensor b) -> Tensor"), move |a: Tensor, b: Tensor| {
            function((&a).into(), (&b).into())
        });
    registry.op(
        &format!("array_{name}.scalar_second(Tensor a, int b) -> Tensor"),
        move |a: Tensor, b: i64| function((&a).into(), b.into()),
    );
    registry.op(
        &format!("array_{name}.scalar_first(int a, Tensor b) -> Tensor"),
        move |a: i64, b: Tensor| function(a.into(), (&b).into()),
    );
}
