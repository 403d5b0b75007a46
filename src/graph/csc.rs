//! The arrays that a relation is made from, and their checks.

use tch::{Kind, Tensor};

use crate::cuda;
use crate::primitives::ids;
use crate::runtime::error::{Error, Result};
use crate::runtime::tensor::{ArgumentInfo, Array};
use crate::storage::state::{self, Attributes};

/// The unchecked arrays of a relation. `attributes` are in the order of `indices`.
pub(crate) struct Csc {
    pub(crate) indptr: Tensor,
    pub(crate) indices: Tensor,
    pub(crate) edge_ids: Option<Tensor>,
    pub(crate) attributes: Attributes,
}

pub(crate) fn validate(
    indptr: &Tensor,
    indices: &Tensor,
    edge_ids: Option<&Tensor>,
    num_sources: usize,
) -> Result<()> {
    let check = || {
        let len = ArgumentInfo::vector("indices", indices)?.len();
        ids::ensure_offsets(indptr, len)?;
        cuda::ensure_same_device(("indptr", indptr), ("indices", indices))?;
        ids::ensure_below("indices", indices, num_sources, "nodes")?;
        let Some(edge_ids) = edge_ids else { return Ok(()) };
        ArgumentInfo::vector("edge_ids", edge_ids)?.ensure_len(len, "edges")?;
        cuda::ensure_same_device(("indptr", indptr), ("edge_ids", edge_ids))?;
        ids::ensure_permutation("edge_ids", edge_ids)
    };
    check().map_err(Error::index_as_invalid)
}

/// The tensor, or a copy of it if kernels cannot read it where it lies.
fn readable(name: &str, ids: &Tensor) -> Result<Tensor> {
    if cuda::is_cuda(ids) {
        return Ok(ids.f_resolve_neg()?.f_contiguous()?);
    }
    Ok(Array::vector(name, ids)?.into_copy().unwrap_or_else(|| ids.shallow_clone()))
}

impl Csc {
    /// Checks everything, and makes the id tensors contiguous.
    pub(crate) fn checked(self, num_sources: Option<usize>) -> Result<Self> {
        let (indptr, indices) =
            (readable("indptr", &self.indptr)?, readable("indices", &self.indices)?);
        let edge_ids = self.edge_ids.as_ref().map(|ids| readable("edge_ids", ids)).transpose()?;
        let rows = indptr.numel().saturating_sub(1);
        validate(&indptr, &indices, edge_ids.as_ref(), num_sources.unwrap_or(rows))?;
        for (name, tensor) in &self.attributes {
            state::ensure_rows(name, tensor, indices.numel() as i64, "edge")?;
        }
        let kind = indptr.f_kind()?;
        let edge_ids = edge_ids.map(|ids| ids::converted(&ids, kind)).transpose()?;
        let indices = match ArgumentInfo::vector("indices", &indices)?.kind() {
            Some(Kind::Int | Kind::Int64) => indices,
            _ => indices.f_to_kind(kind)?, // Empty.
        };
        Ok(Self { indptr, indices, edge_ids, attributes: self.attributes })
    }
}
