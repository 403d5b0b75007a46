//! The names that nodes had before they were numbered.

use tch::{Kind, Tensor};

use super::{Graph, typed};
use crate::cpu::csr;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::{Array, vector_len};
use crate::storage::state::{Attributes, take};

/// A name for each node of one type.
#[derive(Debug)]
pub enum NodeNames {
    /// An int64 vector.
    Integers(Tensor),
    /// Name `i` is `bytes[offsets[i]..offsets[i + 1]]`.
    Text {
        /// UTF-8, as uint8.
        bytes: Tensor,
        /// int64.
        offsets: Tensor,
    },
    /// As [`Self::Text`], but any bytes.
    Bytes {
        /// uint8.
        bytes: Tensor,
        /// int64.
        offsets: Tensor,
    },
}

impl NodeNames {
    /// As a section of a graph's state.
    pub(crate) fn into_tensors(self) -> Attributes {
        match self {
            Self::Integers(names) => [("integers".into(), names)].into(),
            Self::Text { bytes, offsets } => {
                [("bytes".into(), bytes), ("offsets".into(), offsets)].into()
            }
            Self::Bytes { bytes, offsets } => {
                [("binary".into(), bytes), ("offsets".into(), offsets)].into()
            }
        }
    }

    pub(crate) fn from_tensors(mut tensors: Attributes) -> Result<Self> {
        if let Some(names) = tensors.swap_remove("integers") {
            return Ok(Self::Integers(names));
        }
        let offsets = take(&mut tensors, "offsets")?;
        Ok(match tensors.swap_remove("binary") {
            Some(bytes) => Self::Bytes { bytes, offsets },
            None => Self::Text { bytes: take(&mut tensors, "bytes")?, offsets },
        })
    }

    pub(super) fn count(&self) -> Result<usize> {
        match self {
            Self::Integers(names) => vector_len("node_names", names),
            Self::Text { offsets, .. } | Self::Bytes { offsets, .. } => {
                Ok(vector_len("offsets", offsets)?.saturating_sub(1))
            }
        }
    }

    pub(super) fn check(&self, count: usize) -> Result<()> {
        let (bytes, offsets) = match self {
            Self::Text { bytes, offsets } | Self::Bytes { bytes, offsets } => (bytes, offsets),
            Self::Integers(names) => {
                let names = Array::vector("node_names", names)?;
                names.ids_as::<i64>()?;
                return names.ensure_len(count, "nodes");
            }
        };
        let is_text = matches!(self, Self::Text { .. });
        with_strings(bytes, offsets, |bytes, offsets| {
            let given = offsets.len() - 1;
            ensure!(given == count, "node_names has {given} elements, but there are {count} nodes");
            let is_whole =
                |text: &str| offsets.iter().all(|&at| text.is_char_boundary(at as usize));
            ensure!(
                !is_text || std::str::from_utf8(bytes).is_ok_and(is_whole),
                "node_names is not UTF-8"
            );
            Ok(())
        })
    }
}

/// Calls `read` with the bytes and the offsets of some strings, once they are checked.
pub(super) fn with_strings<T>(
    bytes: &Tensor,
    offsets: &Tensor,
    read: impl FnOnce(&[u8], &[i64]) -> Result<T>,
) -> Result<T> {
    let (bytes, offsets) = (Array::vector("bytes", bytes)?, Array::vector("offsets", offsets)?);
    if bytes.kind() != Some(Kind::Uint8) {
        return Err(bytes.wrong_dtype("uint8"));
    }
    let offsets = offsets.ids_as::<i64>()?;
    csr::validate(offsets, bytes.len()).map_err(|error| error.within("node_names"))?;
    read(bytes.bytes(), offsets)
}

impl Graph {
    /// The same graph, with names for the nodes of one type. They are saved and pickled with it.
    pub fn with_node_names(mut self, node_type: usize, names: NodeNames) -> Result<Self> {
        names.check(typed(&self.nodes, node_type, "node")?.count)?;
        self.nodes[node_type].names = crate::storage::state::share(names.into_tensors());
        Ok(self)
    }

    /// The names of one type's nodes, if they have any.
    pub fn node_names(&self, node_type: usize) -> Result<Option<NodeNames>> {
        self.ensure_intact()?;
        let names = crate::storage::state::handles(&typed(&self.nodes, node_type, "node")?.names);
        (!names.is_empty()).then(|| NodeNames::from_tensors(names)).transpose()
    }
}
