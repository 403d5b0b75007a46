//! The options of neighbour sampling, and their checks.

use tch::{Kind, Tensor};

use crate::Result;
use crate::cpu::column::Column;
use crate::cpu::sample::ALL;
use crate::error::error;
use crate::tensor::Array;

/// How neighbours are drawn. The default is uniformly, without replacement.
#[derive(Clone, Debug, Default)]
pub struct SampleOptions {
    pub(crate) replace: bool,
    pub(crate) labor: bool,
    pub(crate) weight: Option<String>,
    pub(crate) seed: Option<u64>,
}

impl SampleOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether an edge can be drawn more than once.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Whether to use LABOR-0, in which the seeds tend to agree on their neighbours.
    pub fn labor(self, labor: bool) -> Self {
        Self { labor, ..self }
    }

    /// Names the edge attribute of weights: 1-D, bool or floating. Weight 0 is never drawn.
    pub fn weight(self, name: impl Into<String>) -> Self {
        Self { weight: Some(name.into()), ..self }
    }

    /// Fixes the result, whatever [`set_seed`](crate::set_seed) and torch's generator say.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }
}

pub(crate) fn parse_fanouts(fanouts: &[i64]) -> Result<Vec<usize>> {
    let parse = |&fanout: &i64| match fanout {
        -1 => Ok(ALL),
        0.. => Ok(fanout as usize),
        _ => Err(error!("a fanout must be 0 or more, or -1 for all edges, not {fanout}")),
    };
    fanouts.iter().map(parse).collect()
}

/// An edge attribute in use as weights.
pub(crate) struct Weights<'a>(Array<'a>);

impl<'a> Weights<'a> {
    pub(crate) fn new(name: &'a str, tensor: &'a Tensor, num_edges: usize) -> Result<Self> {
        let check = || {
            let array = Array::strided(name, tensor)?;
            array.ensure_len(num_edges, "edges")?;
            if !(array.is_floating() || array.kind() == Some(Kind::Bool)) {
                return Err(array.wrong_dtype("bool or floating (convert it with .float())"));
            }
            Ok(Self(array))
        };
        check().map_err(|error| error.within("for weighting"))
    }

    pub(crate) fn column(&self) -> Result<Column<'_>> {
        self.0.column()
    }
}
