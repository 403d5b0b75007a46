//! Results of a fixed size for models of events: each node's history, and its context.

pub(crate) mod context;
pub(crate) mod history;

use crate::neighbor::options::SampleOptions;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::Ids;
use crate::runtime::memory;

/// The seeds of every type in one list, each as its node type and its id.
fn with_types(seeds: &[Ids<'_>]) -> Result<Vec<(usize, usize)>> {
    let mut listed = Vec::new();
    for (node_type, ids) in seeds.iter().enumerate() {
        memory::extend(&mut listed, 0..ids.len(), |at| (node_type, ids.get(at) as usize))?;
    }
    Ok(listed)
}

fn ensure_uniform(call: &str, options: &SampleOptions) -> Result<()> {
    ensure!(
        options.draws_by_rank(),
        "{call} takes no weight, labor, induced, edge_scale or exclude"
    );
    Ok(())
}
