//! How a row's entries are drawn, whichever kind of graph the row is in.

use crate::cpu::sample::ALL;
use crate::runtime::error::{Result, error};

/// The options that every neighbour sampler has. A [`SampleOptions`](crate::SampleOptions) converts
/// into them.
#[derive(Clone, Debug, Default)]
pub struct DrawOptions {
    pub(crate) replace: bool,
    pub(crate) labor: bool,
    pub(crate) weight: Option<String>,
    pub(crate) seed: Option<u64>,
}

fn parse_fanout(fanout: i64) -> Result<usize> {
    match fanout {
        -1 => Ok(ALL),
        0.. => Ok(fanout as usize),
        _ => Err(error!("a fanout must be 0 or more, or -1 for all edges, not {fanout}")),
    }
}

pub(crate) fn parse_fanouts(fanouts: &[i64]) -> Result<Vec<usize>> {
    fanouts.iter().copied().map(parse_fanout).collect()
}
