//! The schemas of the CSR, COO and NodeFlow routines.
//!
//! A matrix is a run of plain arguments, and a matrix result is the same run, so ops chain. Only
//! `csr_validate` and `coo_validate` check a matrix in full; the others check what they read.

use tch::Tensor;

use super::registry::{Arguments, FromArguments, Registry};
use crate::neighbor::results::{Block, Blocks};
use crate::runtime::error::{Result, ensure, error};
use crate::sparse::{Coo, Csr, NodeFlow, SliceFormat, nodeflow_slice};

const CSR: &str =
    "Tensor indptr, Tensor indices, Tensor? data, int num_rows, int num_cols, bool sorted";
const COO: &str = "Tensor row, Tensor col, Tensor? data, int num_rows, int num_cols, bool row_sorted, bool col_sorted";
const CSR_OUT: &str = "(Tensor, Tensor, Tensor?, int, int, bool)";
const COO_OUT: &str = "(Tensor, Tensor, Tensor?, int, int, bool, bool)";

fn csr(matrix: Csr) -> (Tensor, Tensor, Option<Tensor>, i64, i64, bool) {
    let ((rows, cols), data) = (matrix.shape(), matrix.data().map(Tensor::shallow_clone));
    (
        matrix.indptr().shallow_clone(),
        matrix.indices().shallow_clone(),
        data,
        rows,
        cols,
        matrix.is_sorted(),
    )
}

fn coo(matrix: Coo) -> (Tensor, Tensor, Option<Tensor>, i64, i64, bool, bool) {
    let ((rows, cols), data) = (matrix.shape(), matrix.data().map(Tensor::shallow_clone));
    let (row, col) = (matrix.row().shallow_clone(), matrix.col().shallow_clone());
    (row, col, data, rows, cols, matrix.is_row_sorted(), matrix.is_col_sorted())
}

impl FromArguments for Csr {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        let (indptr, indices, data): (Tensor, Tensor, Option<Tensor>) =
            (arguments.next()?, arguments.next()?, arguments.next()?);
        let shape = (arguments.next()?, arguments.next()?);
        Self::wrap(shape, &indptr, &indices, data.as_ref(), arguments.next()?)
    }
}

impl FromArguments for Coo {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        let (row, col, data): (Tensor, Tensor, Option<Tensor>) =
            (arguments.next()?, arguments.next()?, arguments.next()?);
        let shape = (arguments.next()?, arguments.next()?);
        Self::wrap(shape, &row, &col, data.as_ref(), (arguments.next()?, arguments.next()?))
    }
}

/// The routines that both forms have. `$form` is the ops' prefix and the function that flattens.
macro_rules! register_common {
    ($registry:ident, $form:ident, $Matrix:ty, $arguments:expr, $same:expr) => {{
        let schema = |name: &str, rest: &str, result: &str| {
            format!("{}_{name}({}{rest}) -> {result}", stringify!($form), $arguments)
        };
        let cells = ", Tensor rows, Tensor cols";
        $registry.op(&schema("validate", "", "()"), |m: $Matrix| m.validated().map(drop));
        $registry.op(&schema("has_duplicate", "", "bool"), |m: $Matrix| m.has_duplicate());
        $registry.op(&schema("row_nnz", ", Tensor rows", "Tensor"), |m: $Matrix, rows: Tensor| {
            m.row_nnz(&rows)
        });
        $registry.op(
            &schema("is_nonzero", cells, "Tensor"),
            |m: $Matrix, rows: Tensor, cols: Tensor| m.is_nonzero(&rows, &cols),
        );
        $registry
            .op(&schema("get_data", cells, "Tensor"), |m: $Matrix, rows: Tensor, cols: Tensor| {
                m.get_data(&rows, &cols)
            });
        $registry.op(
            &schema("get_data_and_indices", cells, "(Tensor, Tensor, Tensor)"),
            |m: $Matrix, rows: Tensor, cols: Tensor| m.get_data_and_indices(&rows, &cols),
        );
        $registry.op(
            &schema("slice_row_range", ", int start, int end", $same),
            |m: $Matrix, start, end| m.slice_row_range(start, end).map($form),
        );
        $registry.op(&schema("slice_rows", ", Tensor rows", $same), |m: $Matrix, rows: Tensor| {
            m.slice_rows(&rows).map($form)
        });
        $registry
            .op(&schema("slice_matrix", cells, $same), |m: $Matrix, rows: Tensor, cols: Tensor| {
                m.slice_matrix(&rows, &cols).map($form)
            });
        let sampling =
            ", Tensor rows, int num_samples, Tensor? prob=None, bool replace=False, int? seed=None";
        $registry.op(
            &schema("sample_rows", sampling, COO_OUT),
            |m: $Matrix, rows: Tensor, count, prob: Option<Tensor>, replace, seed| {
                m.sample_rows(&rows, count, prob.as_ref(), replace, seed).map(coo)
            },
        );
        $registry.op(
            &schema("topk", ", Tensor rows, int k, Tensor weight, bool ascending=False", COO_OUT),
            |m: $Matrix, rows: Tensor, k, weight: Tensor, ascending| {
                m.topk(&rows, k, &weight, ascending).map(coo)
            },
        );
    }};
}

pub(super) fn register(registry: &mut Registry) {
    register_common!(registry, csr, Csr, CSR, CSR_OUT);
    registry.op(&format!("csr_row_indices({CSR}, int row_id) -> Tensor"), |m: Csr, row| {
        m.row_indices(row)
    });
    registry
        .op(&format!("csr_row_data({CSR}, int row_id) -> Tensor"), |m: Csr, row| m.row_data(row));
    registry.op(&format!("csr_transpose({CSR}) -> {CSR_OUT}"), |m: Csr| m.transpose().map(csr));
    registry.op(&format!("csr_sort({CSR}) -> {CSR_OUT}"), |m: Csr| m.sort().map(csr));
    registry.op(
        &format!("csr_to_coo({CSR}, bool data_as_order=False) -> {COO_OUT}"),
        |m: Csr, by_id: bool| if by_id { m.to_coo_by_id() } else { m.to_coo() }.map(coo),
    );

    register_common!(registry, coo, Coo, COO, COO_OUT);
    registry.op(
        &format!("coo_row_data_and_indices({COO}, int row_id) -> (Tensor, Tensor)"),
        |m: Coo, row| m.row_data_and_indices(row),
    );
    registry.op(&format!("coo_transpose({COO}) -> {COO_OUT}"), |m: Coo| Ok(coo(m.transpose())));
    registry.op(&format!("coo_to_csr({COO}) -> {CSR_OUT}"), |m: Coo| m.to_csr().map(csr));
    registry.op(
        &format!("coo_sort({COO}, bool sort_column=False) -> {COO_OUT}"),
        |m: Coo, sort_column| m.sort(sort_column).map(coo),
    );
    // The matrix, then the counts.
    registry.op(
        &format!("coo_coalesce({COO}) -> {}", COO_OUT.replace(')', ", Tensor)")),
        |m: Coo| {
            let (matrix, counts) = m.coalesce()?;
            let (row, col, data, rows, cols, row_sorted, col_sorted) = coo(matrix);
            Ok((row, col, data, rows, cols, row_sorted, col_sorted, counts))
        },
    );

    registry.op(
        "nodeflow_slice(Tensor indptr, Tensor indices, Tensor? edge_ids, str fmt, int layer0_size, \
         int layer1_start, int layer1_end, bool remap) -> Tensor[]",
        |indptr: Tensor,
         indices: Tensor,
         ids: Option<Tensor>,
         format: String,
         size,
         start,
         end,
         remap| {
            let format = match format.as_str() {
                "csr" => SliceFormat::Csr,
                "coo" => SliceFormat::Coo,
                _ => return Err(error!("fmt must be 'csr' or 'coo', not '{format}'")),
            };
            nodeflow_slice(&indptr, &indices, ids.as_ref(), format, (size, start, end), remap)
        },
    );
    registry.op(
        "nodeflow_from_blocks(Tensor nodes, Tensor[] indptr, Tensor[] indices, Tensor[] edge_ids, \
         int[] num_src, int[] num_dst) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
        from_blocks,
    );
}

/// Takes what `Graph.sample_blocks` returns, and gives the fields of a [`NodeFlow`].
fn from_blocks(
    nodes: Tensor,
    indptr: Vec<Tensor>,
    indices: Vec<Tensor>,
    edge_ids: Vec<Tensor>,
    num_src: Vec<i64>,
    num_dst: Vec<i64>,
) -> Result<(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)> {
    ensure!(
        [indices.len(), edge_ids.len(), num_src.len(), num_dst.len()] == [indptr.len(); 4],
        "each list needs an entry for each of the {} blocks",
        indptr.len()
    );
    let fields =
        indptr.into_iter().zip(indices).zip(edge_ids).zip(num_src.into_iter().zip(num_dst));
    let block = |(((indptr, indices), edge_ids), (num_src, num_dst))| Block {
        edge_scale: None,
        indptr,
        indices,
        edge_ids,
        num_src,
        num_dst,
    };
    let flow = NodeFlow::from_blocks(&Blocks {
        nodes,
        blocks: fields.map(block).collect(),
        seed_index: None,
    })?;
    Ok((
        flow.indptr,
        flow.indices,
        flow.layer_offsets,
        flow.block_offsets,
        flow.node_mapping,
        flow.edge_mapping,
    ))
}
