//! Saving a graph to a file, and mapping it again.

use std::path::Path;

use super::Graph;
use crate::runtime::error::Result;
use crate::storage::file::{self, Format};

/// A saved graph is its state, in a file.
const FILE: Format = Format { kind: "graph", version: 2 };

impl Graph {
    /// Writes the graph to a safetensors file. If that fails, or the process is killed, `path`
    /// keeps what it held.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        FILE.write(path.as_ref(), file::sections(&self.state()?)?)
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
        FILE.read(path.as_ref(), false, Self::from_state)
    }

    /// As [`Self::load`], but verifies the whole file against its checksums.
    pub fn load_verified(path: impl AsRef<Path>) -> Result<Self> {
        FILE.read(path.as_ref(), true, Self::from_state)
    }
}
