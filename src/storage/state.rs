//! Named tensors: attributes, and the state that a graph is pickled as.

use indexmap::IndexMap;
use tch::Tensor;

use crate::runtime::error::{Error, Result, ensure, error};
use crate::runtime::tensor::{self, Array, Shared};

/// Tensors by name, in insertion order. The first dimension of each counts nodes or edges.
pub type Attributes = IndexMap<String, Tensor>;

/// The ids of node or edge types by name, in insertion order.
pub type TypeIds = IndexMap<String, i64>;

/// All of a graph, as sections of named tensors that share its memory. Python pickles this.
pub type State = IndexMap<String, Attributes>;

pub(crate) type SharedAttributes = IndexMap<String, Shared>;

pub(crate) fn share(attributes: Attributes) -> SharedAttributes {
    attributes.into_iter().map(|(name, tensor)| (name, tensor.into())).collect()
}

pub(crate) fn handles(attributes: &SharedAttributes) -> Attributes {
    attributes.iter().map(|(name, tensor)| (name.clone(), tensor.shallow_clone())).collect()
}

/// Checks that an attribute has a row for each of `count` things, which are "node"s or "edge"s.
pub(crate) fn ensure_rows(name: &str, tensor: &Tensor, count: i64, thing: &str) -> Result<()> {
    tensor::dense_layout(name, tensor)?;
    let shape = tensor.size();
    ensure!(
        shape.first() == Some(&count),
        "{thing} attribute '{name}' has shape {shape:?}, but needs a row for each of {count} \
         {thing}s"
    );
    Ok(())
}

pub(crate) fn no_such_attribute<'a>(
    name: &str,
    thing: &str,
    known: impl Iterator<Item = &'a String>,
) -> Error {
    // Several types may have an attribute of one name.
    let mut seen = std::collections::HashSet::new();
    let known: Vec<_> = known.filter(|it| seen.insert(*it)).collect();
    error!("there is no {thing} attribute '{name}'; the graph has {known:?}")
}

/// Removes an entry that a state must have.
pub(crate) fn take<T>(entries: &mut IndexMap<String, T>, key: &str) -> Result<T> {
    entries
        .swap_remove(key)
        .ok_or_else(|| error!("the graph's state is damaged: '{key}' is missing"))
}

/// The values of a small integer tensor of a state.
pub(crate) fn integers<const N: usize>(name: &str, tensor: &Tensor) -> Result<[i64; N]> {
    let tensor = crate::cuda::on_host(tensor)?;
    let array = Array::new(name, &tensor)?;
    let ids = array.ids()?;
    ensure!(
        ids.len() == N,
        "the graph's state is damaged: {name} has {} values, not {N}",
        ids.len()
    );
    Ok(std::array::from_fn(|at| ids.get(at)))
}

pub(crate) fn encode_integers<'a>(
    values: impl IntoIterator<Item = (&'a String, &'a i64)>,
) -> Result<Attributes> {
    let encode = |(name, &value): (&String, &i64)| {
        Ok((name.clone(), Tensor::f_from_slice(&[value])?.f_squeeze()?))
    };
    values.into_iter().map(encode).collect()
}

pub(crate) fn decode_integers(tensors: Attributes) -> Result<TypeIds> {
    let decode = |(name, tensor): (String, Tensor)| {
        let [value] = integers(&name, &tensor)?;
        Ok((name, value))
    };
    tensors.into_iter().map(decode).collect()
}
