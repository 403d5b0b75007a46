//! A fused graph's state, in the layout that DGL pickles.

use tch::Tensor;

use super::{FusedCscSamplingGraph, FusedFields};
use crate::runtime::error::{Result, ensure};
use crate::storage::state::{Attributes, State, decode_integers, encode_integers, integers, take};

const VERSION: i64 = 6199;

impl FusedCscSamplingGraph {
    /// The graph as named tensors, which share its memory. An absent field is an absent key.
    pub fn state(&self) -> Result<State> {
        let tensors: Attributes = present([
            ("version_number", Some(Tensor::f_from_slice(&[VERSION])?)),
            ("indptr", Some(self.csc_indptr())),
            ("indices", Some(self.indices())),
            ("node_type_offset", self.node_type_offset()),
            ("type_per_edge", self.type_per_edge()),
        ]);
        let state: State = present([
            ("independent_tensors", Some(tensors)),
            ("node_type_to_id", self.node_type_to_id.as_ref().map(encode_integers).transpose()?),
            ("edge_type_to_id", self.edge_type_to_id.as_ref().map(encode_integers).transpose()?),
            ("node_attributes", self.node_attributes()),
            ("edge_attributes", self.edge_attributes()),
        ]);
        // Verify tensors from a saved file now, since a copy can no longer be checked against the
        // file.
        state.values().flat_map(Attributes::values).try_for_each(crate::runtime::torch::verify)?;
        Ok(state)
    }

    /// The reverse of [`Self::state`], with the constructor's checks. Unknown keys are ignored.
    pub fn from_state(mut state: State) -> Result<Self> {
        let mut tensors = take(&mut state, "independent_tensors")?;
        let [version] = integers("version_number", &take(&mut tensors, "version_number")?)?;
        ensure!(
            version == VERSION,
            "the graph's state has version {version}, but only {VERSION} is known"
        );
        let fields = FusedFields {
            node_type_offset: tensors.swap_remove("node_type_offset"),
            type_per_edge: tensors.swap_remove("type_per_edge"),
            node_type_to_id: state
                .swap_remove("node_type_to_id")
                .map(decode_integers)
                .transpose()?,
            edge_type_to_id: state
                .swap_remove("edge_type_to_id")
                .map(decode_integers)
                .transpose()?,
            node_attributes: state.swap_remove("node_attributes"),
            edge_attributes: state.swap_remove("edge_attributes"),
        };
        Self::new(take(&mut tensors, "indptr")?, take(&mut tensors, "indices")?, fields)
    }
}

fn present<T, const N: usize>(entries: [(&str, Option<T>); N]) -> indexmap::IndexMap<String, T> {
    entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}
