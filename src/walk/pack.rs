//! Walks without their padding.

use tch::{Kind, Tensor};

use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{ArgumentInfo, matrix_shape};
use crate::{array, cuda};

/// Walks with their padding removed.
#[derive(Debug)]
#[non_exhaustive]
pub struct PackedTraces {
    /// Each walk's nodes before its first -1, walk after walk.
    pub nodes: Tensor,
    /// The type of each of `nodes`.
    pub node_types: Tensor,
    /// How many nodes each walk has, as int64.
    pub lengths: Tensor,
    /// Where each walk starts, as int64, with no closing total.
    pub offsets: Tensor,
}

/// Removes the padding from [`Walks::nodes`](super::Walks::nodes), whose columns have the node
/// types `types`.
///
/// ```
/// # use tch::Tensor;
/// let traces = Tensor::from_slice2(&[[4, -1, 6], [7, 8, 9]]);
/// let packed = graphbolt::pack_traces(&traces, &Tensor::from_slice(&[0, 1, 0]))?;
/// assert_eq!(packed.nodes, Tensor::from_slice(&[4, 7, 8, 9]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn pack_traces(traces: &Tensor, types: &Tensor) -> Result<PackedTraces> {
    let len = ArgumentInfo::ids("types", types)?.len();
    let (_, width) = matrix_shape("traces", traces)?;
    ArgumentInfo::ids("traces", &traces.f_slice(0, 0, 1, 1)?.f_reshape([-1])?)?;
    ensure!(len >= width, "types has {len} elements, but traces has {width} columns");
    if cuda::is_cuda(traces) {
        cuda::ensure_same_device(("traces", traces), ("types", types))?;
        let kept = traces.f_eq(-1)?.f_cumsum(1, Kind::Int64)?.f_eq(0)?;
        let lengths = kept.f_sum_dim_intlist(1, false, Kind::Int64)?;
        return Ok(PackedTraces {
            nodes: traces.f_masked_select(&kept)?,
            node_types: types.f_narrow(0, 0, width as i64)?.f_masked_select(&kept)?,
            offsets: lengths.f_cumsum(0, Kind::Int64)?.f_sub(&lengths)?,
            lengths,
        });
    }
    let (nodes, lengths, offsets) = array::pack(traces, -1)?;
    let (node_types, _) = array::concat_slices(types, &lengths)?;
    Ok(PackedTraces { nodes, node_types, lengths, offsets })
}
