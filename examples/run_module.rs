//! Runs a saved TorchScript module that samples: `run_module FILE SEED NODE...`.
//!
//! The module's `forward` takes the nodes and the seed, and returns one tensor.

use anyhow::{Context, Result, bail};
// Naming the crate links it, and so registers its ops and classes.
use graphbolt as _;
use tch::{CModule, IValue, Tensor};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, seed, nodes @ ..] = &arguments[..] else {
        bail!("usage: run_module FILE SEED NODE...")
    };
    let nodes: Vec<i64> = nodes.iter().map(|node| node.parse()).collect::<Result<_, _>>()?;

    let module = CModule::load(path).with_context(|| format!("cannot load {path}"))?;
    let inputs = [IValue::Tensor(Tensor::from_slice(&nodes)), IValue::Int(seed.parse()?)];
    let output = Tensor::try_from(module.forward_is(&inputs)?)?;
    println!("{:?}", Vec::<f64>::try_from(output.flatten(0, -1))?);
    Ok(())
}
