//! Each seed's own induced subgraph, laid out as PyG's ShaDow sampler has it.

use tch::{Kind, Tensor};

use crate::cpu::ego::Egos;
use crate::graph::{Graph, with_widths};
use crate::neighbor::options::SampleOptions;
use crate::neighbor::request::Request;
use crate::primitives::draw::parse_fanouts;
use crate::runtime::error::{Error, Result};
use crate::runtime::tensor::TensorId;

/// The fields of [`Egos`]: `nodes`, `offsets`, `roots`, `edge_index` and `edge_ids`.
pub(crate) type EgoTensors = (Tensor, Tensor, Tensor, Tensor, Tensor);

impl Graph {
    pub(crate) fn sample_egos(
        &self,
        seeds: &Tensor,
        fanouts: &[i64],
        replace: bool,
        seed: Option<u64>,
    ) -> Result<EgoTensors> {
        self.ensure_plain("sample it with induced and disjoint")?;
        self.ensure_on_cpu("ShaDow's sampler", [seeds])?;
        let options = SampleOptions { seed, replace, disjoint: true, ..SampleOptions::new() };
        let (seeds, fanouts) = ([Some(seeds)], parse_fanouts(fanouts)?);
        let request = self.request(&seeds, &options)?;
        with_widths!(self, request.egos(&fanouts)).map_err(Error::index_as_invalid)
    }
}

impl Request<'_> {
    fn egos<O: TensorId, I: TensorId>(&self, fanouts: &[usize]) -> Result<EgoTensors> {
        let Egos { nodes, offsets, roots, ends, ids } =
            self.on_cpu::<O, I, _>(|sampling, seeds| {
                sampling.egos(seeds[0], fanouts, &|at| self.hub_sources(at))
            })?;
        Ok((
            nodes.into_tensor()?,
            offsets.into_tensor()?,
            roots.into_tensor()?,
            ends.into_shaped(Kind::Int64, &[2, ids.len() as i64])?,
            ids.into_tensor()?,
        ))
    }
}
