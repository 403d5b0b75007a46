//! From the names of nodes, or a table's keys, to ids.

use tch::{Kind, Tensor};

use super::names::NodeNames;
use crate::cpu::key_table::{KeyTable, Keys};
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::Array;

/// Numbers names in the order in which they first appear. They are all integers, or all strings.
///
/// ```
/// use graphbolt::{NameIndex, NodeNames};
/// use tch::Tensor;
///
/// let names = |values: &[i64]| NodeNames::Integers(Tensor::from_slice(values));
/// let mut index = NameIndex::default();
/// assert_eq!(index.add(&names(&[70, 9, 70]))?, Tensor::from_slice(&[0_i64, 1, 0]));
/// assert_eq!(index.find(&names(&[9, 8]))?, Tensor::from_slice(&[1_i64, -1]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Default)]
pub struct NameIndex {
    table: KeyTable,
    has_strings: bool,
}

impl NameIndex {
    /// The number of distinct names.
    pub fn len(&self) -> usize {
        self.table.words.len()
    }

    /// Whether no name has been added.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each name's id, as int64. A new name takes the next one.
    pub fn add(&mut self, names: &NodeNames) -> Result<Tensor> {
        self.has_strings = self.are_strings(names)?;
        ids_of(names, |keys, ids| self.table.add(keys, ids))
    }

    /// Each name's id, or -1 if it has not been added.
    pub fn find(&self, names: &NodeNames) -> Result<Tensor> {
        self.are_strings(names)?;
        ids_of(names, |keys, ids| self.table.find(keys, ids))
    }

    /// The names in the order of their ids. Strings come as [`NodeNames::Bytes`].
    pub fn names(&self) -> Result<NodeNames> {
        let KeyTable { words, bytes, .. } = &self.table;
        if !self.has_strings {
            return Ok(NodeNames::Integers(Buffer::copy_of(words)?.into_tensor()?));
        }
        let mut offsets = Buffer::zeroed(words.len() + 1)?;
        offsets[1..].copy_from_slice(words);
        let bytes = Buffer::copy_of(bytes)?.into_shaped(Kind::Uint8, &[bytes.len() as i64])?;
        Ok(NodeNames::Bytes { bytes, offsets: offsets.into_tensor()? })
    }

    fn are_strings(&self, names: &NodeNames) -> Result<bool> {
        let are_strings = !matches!(names, NodeNames::Integers(_));
        ensure!(
            self.is_empty() || are_strings == self.has_strings,
            "the names must be all integers or all strings"
        );
        Ok(are_strings)
    }
}

fn ids_of(
    names: &NodeNames,
    look_up: impl FnOnce(Keys<'_>, &mut [i64]) -> Result<()>,
) -> Result<Tensor> {
    let run = |keys: Keys<'_>| {
        let mut ids = Buffer::new(keys.len())?;
        look_up(keys, &mut ids)?;
        ids.into_tensor()
    };
    match names {
        NodeNames::Integers(values) => {
            run(Keys::Integers(Array::vector("names", values)?.ids_as()?))
        }
        NodeNames::Text { bytes, offsets } | NodeNames::Bytes { bytes, offsets } => {
            super::names::with_strings(bytes, offsets, |bytes, offsets| {
                run(Keys::Strings { bytes, offsets })
            })
        }
    }
}
