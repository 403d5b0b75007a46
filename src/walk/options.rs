//! How a walk chooses its steps, and when it ends.

use tch::Tensor;

use crate::cpu::walk::Termination;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::Shared;

/// How walks choose their steps. The default is uniformly, to the full length or a dead end.
#[derive(Clone, Debug)]
pub struct WalkOptions {
    pub(crate) weight: Option<String>,
    pub(crate) termination_prob: Option<f64>,
    pub(crate) stepwise: Option<Vec<f64>>,
    pub(crate) restart_prob: f64,
    pub(crate) p: f64,
    pub(crate) q: f64,
    pub(crate) seed: Option<u64>,
    pub(crate) time: Option<String>,
    pub(crate) times: Option<Shared>,
}

impl Default for WalkOptions {
    fn default() -> Self {
        Self {
            weight: None,
            termination_prob: None,
            stepwise: None,
            restart_prob: 0.0,
            p: 1.0,
            q: 1.0,
            seed: None,
            time: None,
            times: None,
        }
    }
}

impl WalkOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the edge attribute of weights. An edge type that lacks it is walked uniformly.
    pub fn weight(self, name: impl Into<String>) -> Self {
        Self { weight: Some(name.into()), ..self }
    }

    /// The chance, in [0, 1), that a walk ends before each step, the first included.
    pub fn termination_prob(self, chance: f64) -> Self {
        Self { termination_prob: Some(chance), ..self }
    }

    /// That chance for each step, in [0, 1].
    pub fn stepwise_termination_prob(self, chances: Vec<f64>) -> Self {
        Self { stepwise: Some(chances), ..self }
    }

    /// The chance, in [0, 1], that a step goes to the walk's start, with the edge id -1. Along a
    /// metapath, only a step that ends on the start's node type can. It runs on the CPU.
    pub fn restart_prob(self, chance: f64) -> Self {
        Self { restart_prob: chance, ..self }
    }

    /// Biases the walk as node2vec does. Having come from `t`, a step back to `t` weighs `1 / p`,
    /// one to a node with an edge to `t` weighs 1, and any other `1 / q`.
    pub fn node2vec(self, p: f64, q: f64) -> Self {
        Self { p, q, ..self }
    }

    /// Takes only edges that are strictly later than the one before, by this attribute. The first
    /// must be later than the start's own attribute, if it has one. It runs on the CPU.
    pub fn time(self, attribute: impl Into<String>) -> Self {
        Self { time: Some(attribute.into()), ..self }
    }

    /// The time that each walk's first edge must be later than, or a 0-D one for all.
    pub fn times(self, times: &Tensor) -> Self {
        Self { times: Some(Shared::of(times)), ..self }
    }

    /// Fixes the result, whatever [`set_seed`](crate::set_seed) and torch's generator say.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    pub(super) fn termination(&self, length: usize) -> Result<Termination<'_>> {
        let Some(chances) = &self.stepwise else {
            let chance = self.termination_prob.unwrap_or(0.0);
            ensure!(
                (0.0..1.0).contains(&chance),
                "termination_prob must be at least 0 and below 1, not {chance}"
            );
            return Ok(Termination::Constant(chance));
        };
        ensure!(
            self.termination_prob.is_none(),
            "give a constant termination_prob or a stepwise one, not both"
        );
        ensure!(
            chances.len() == length,
            "termination_prob has {} values, but there are {length} steps",
            chances.len()
        );
        for (step, chance) in chances.iter().enumerate() {
            ensure!(
                (0.0..=1.0).contains(chance),
                "termination_prob[{step}] must be from 0 to 1, not {chance}"
            );
        }
        Ok(Termination::Stepwise(chances))
    }
}
