//! The schemas of DGL's GraphBolt that take no graph.

use tch::{Kind, Tensor};

use super::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.op("set_seed(int seed) -> ()", |seed| {
        crate::runtime::random::set_seed(seed);
        Ok(())
    });
    registry.op("_vector_instructions() -> str", || {
        Ok(crate::runtime::simd::instructions().to_owned())
    });
    registry
        .op(
            "unique_and_compact(Tensor src_ids, Tensor dst_ids, Tensor unique_dst_ids) -> (Tensor, \
         Tensor, Tensor)",
            |src: Tensor, dst: Tensor, unique: Tensor| {
                crate::primitives::compact::unique_and_compact(&src, &dst, &unique)
            },
        )
        .traceable();
    registry
        .op(
            "isin(Tensor elements, Tensor test_elements) -> Tensor",
            |elements: Tensor, tests: Tensor| {
                crate::primitives::membership::isin(&elements, &tests)
            },
        )
        .traceable();
    registry
        .op("index_select(Tensor input, Tensor index) -> Tensor", |input: Tensor, index: Tensor| {
            crate::primitives::select::index_select(&input, &index)
        })
        .traceable();
    registry.op(
        "index_select_csc(Tensor indptr, Tensor indices, Tensor nodes, int? output_size) -> \
         (Tensor, Tensor)",
        |indptr: Tensor, indices: Tensor, nodes: Tensor, _hint: Option<i64>| {
            crate::primitives::select::index_select_csc(&indptr, &indices, &nodes)
        },
    );
    registry
        .op(
            "expand_indptr(Tensor indptr, ScalarType dtype, Tensor? node_ids, int? output_size) -> \
         Tensor",
            |indptr: Tensor, dtype: Kind, node_ids: Option<Tensor>, size| {
                crate::primitives::select::expand_indptr(&indptr, dtype, node_ids.as_ref(), size)
            },
        )
        .traceable();
}
