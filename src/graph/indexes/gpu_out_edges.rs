//! Builds the out-edge indexes that a GPU reads. Torch's ops build them where the graph is: on its
//! GPU, or on the host, where they are then pinned.

use crate::cpu::pairs::Census;
use crate::cuda::out_edges::{GpuOutEdges, OutWeights};
use crate::cuda::placed_like;
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::Result;
use tch::{Kind, Tensor};

impl GpuOutEdges {
    /// Builds the index from valid in-edges. `kind` must be wide enough for every id.
    pub(crate) fn new(
        (offsets, sources, edge_ids): (&Tensor, &Tensor, Option<&Tensor>),
        num_sources: usize,
        kind: Kind,
    ) -> Result<Self> {
        let (indptr, order) = ids::group(sources, num_sources)?;
        let ids =
            edge_ids.map_or_else(|| Ok(order.shallow_clone()), |ids| index_select(ids, &order))?;
        let fields = [index_select(&ids::expand(offsets, kind)?, &order)?, ids.f_to_kind(kind)?];
        let (indptr, edges) = (indptr.f_to_kind(kind)?, Tensor::f_stack(&fields, 1)?);
        Ok(Self {
            indptr: placed_like(indptr, offsets)?.into(),
            edges: placed_like(edges, offsets)?.into(),
        })
    }

    pub(crate) fn census(&self) -> Result<Census> {
        let (sources, destinations) =
            (ids::expand(&self.indptr, Kind::Int64)?, self.edges.f_select(1, 0)?);
        let (firsts, lengths) = ids::runs(&sources, &destinations)?;
        let number = |value: Tensor| value.f_int64_value(&[]).map(|value| value as usize);
        let loops = index_select(&sources.f_eq_tensor(&destinations)?, &firsts)?;
        Ok(Census {
            pairs: firsts.numel(),
            loops: number(loops.f_sum(Kind::Int64)?)?,
            most_parallel: if firsts.numel() > 0 { number(lengths.f_max()?)? } else { 0 },
        })
    }
}

impl OutWeights {
    /// Builds the index from valid weights, in the order of `sources`. An edge's integer mass is
    /// its weight divided by the greatest in its row, scaled so that the row's sum fits in 62 bits.
    pub(crate) fn new(
        (offsets, sources): (&Tensor, &Tensor),
        weights: &Tensor,
        num_sources: usize,
    ) -> Result<Self> {
        crate::cuda::ensure_same_device(("the graph", sources), ("the weights", weights))?;
        let (indptr, order) = ids::group(sources, num_sources)?;
        let weights = index_select(&weights.f_detach()?, &order)?;
        let (rows, real) = (ids::expand(&indptr, Kind::Int64)?, weights.f_to_kind(Kind::Double)?);
        let degrees =
            indptr.f_diff(1, 0, None::<Tensor>, None::<Tensor>)?.f_to_kind(Kind::Double)?;
        let heaviest =
            degrees.f_zeros_like()?.f_internal_scatter_reduce(0, &rows, &real, "amax", true)?;
        let heaviest = heaviest.f_masked_fill(&heaviest.f_eq(0.0)?, 1.0)?;
        let scales =
            degrees.f_clamp_min(1.0)?.f_log2()?.f_ceil()?.f_neg()?.f_add_scalar(61.0)?.f_exp2()?;
        let masses =
            real.f_div(&index_select(&heaviest, &rows)?)?.f_mul(&index_select(&scales, &rows)?)?;
        let masses = masses.f_to_kind(Kind::Int64)?.f_constant_pad_nd([1, 0])?;
        crate::cuda::scan(&masses)?;
        Ok(Self {
            masses: placed_like(masses, offsets)?.into(),
            weights: placed_like(weights, offsets)?.into(),
        })
    }
}
