//! Saving a graph to a file, and mapping it again.

use std::path::Path;

use super::Graph;
use super::indexes::saved;
use crate::runtime::error::Result;
use crate::runtime::torch;
use crate::storage::file::{self, Entry, Format};
use crate::storage::state::State;

/// A saved graph is its state, in a file.
pub(crate) const FILE: Format = Format { kind: "graph", version: 2 };

impl Graph {
    /// Writes the graph to a safetensors file. If that fails, or the process is killed, `path`
    /// keeps what it held.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        FILE.write(path.as_ref(), file::sections(&self.state()?)?)
    }

    /// As [`Self::save`], with the indexes that calls have built so far. [`Self::load`] maps them, so
    /// the processes of a machine share one copy and none has to build it.
    pub fn save_with_indexes(&self, path: impl AsRef<Path>) -> Result<()> {
        let (state, indexes) = (self.state()?, self.built_indexes()?);
        let pieces = Vec::from_iter(indexes.iter().map(|(_, index)| saved::pieces(&**index)));
        let mut sections = file::sections(&state)?;
        for ((section, _), pieces) in indexes.iter().zip(&pieces) {
            let entries =
                pieces.iter().map(|(name, it)| Ok((name.clone(), Entry::of_piece(name, it)?)));
            sections.insert(section.clone(), entries.collect::<Result<_>>()?);
        }
        FILE.write(path.as_ref(), sections)
    }

    pub(crate) fn from_file(state: State) -> Result<Self> {
        let (indexes, state): (State, State) =
            state.into_iter().partition(|it| it.0.starts_with("index"));
        let graph = Self::from_state(state)?;
        graph.load_indexes(&indexes).map(|()| graph)
    }

    /// What tells the file that the edges lie in from any other, if that file has indexes.
    pub(crate) fn file_fingerprint(&self) -> Result<Option<i64>> {
        let indptr = &self.relations[0].indptr;
        let mapped = torch::mapped_from(indptr, &torch::layout_of(indptr)?);
        Ok(mapped.and_then(|it| it.file().fingerprint("indexes/index")))
    }

    /// Maps a saved graph into memory, and checks it. Attributes over 64 MB are not read; such
    /// times and weights are compared with their checksums when they are first used.
    ///
    /// ```
    /// use graphbolt::{Graph, GraphOptions};
    /// use tch::Tensor;
    ///
    /// let folder = tempfile::tempdir()?;
    /// let path = folder.path().join("graph.safetensors");
    /// let (src, dst) = (Tensor::from_slice(&[0, 1]), Tensor::from_slice(&[1, 2]));
    /// Graph::from_edges(&src, &dst, GraphOptions::new())?.save(&path)?;
    /// assert_eq!(Graph::load(&path)?.edges(0)?, (src, dst));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        FILE.read(path.as_ref(), false, Self::from_file)
    }

    /// As [`Self::load`], but verifies the whole file against its checksums.
    pub fn load_verified(path: impl AsRef<Path>) -> Result<Self> {
        FILE.read(path.as_ref(), true, Self::from_file)
    }
}
