//! HGT's sampler: so many nodes of each type for each hop, and the edges among them.

use tch::Tensor;

use crate::graph::{Graph, with_widths};
use crate::neighbor::options::SampleOptions;
use crate::neighbor::request::Request;
use crate::neighbor::results::TypedSubgraph;
use crate::primitives::draw::parse_fanouts;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::Ids;
use crate::runtime::tensor::TensorId;

impl Graph {
    /// `counts` has, for each hop, the number of nodes to draw of each type. `cpu/budget.rs` says
    /// how.
    pub(crate) fn sample_by_budget(
        &self,
        seeds: &[Option<&Tensor>],
        counts: &[Vec<i64>],
        seed: Option<u64>,
    ) -> Result<TypedSubgraph> {
        self.ensure_on_cpu("HGT's sampler", seeds.iter().flatten().copied())?;
        let parse = |hop: &Vec<i64>| {
            let (given, types) = (hop.len(), self.nodes.len());
            ensure!(given == types, "a hop has {given} counts, but there are {types} node types");
            parse_fanouts(hop)
        };
        let counts: Vec<_> = counts.iter().map(parse).collect::<Result<_>>()?;
        let options = SampleOptions { seed, ..SampleOptions::new() };
        let request = self.request(seeds, &options)?;
        with_widths!(self, request.by_budget(&counts)).map_err(Error::index_as_invalid)
    }
}

impl Request<'_> {
    fn by_budget<O: TensorId, I: TensorId>(&self, counts: &[Vec<usize>]) -> Result<TypedSubgraph> {
        self.on_cpu::<O, I, _>(|sampling, seeds| {
            let seeds = seeds.into_iter().map(Ids::convert).collect::<Result<_>>()?;
            self.among(sampling, sampling.choose_by_budget(seeds, counts)?)
        })
    }
}
