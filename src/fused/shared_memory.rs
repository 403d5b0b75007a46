//! A fused graph in named shared memory.
//!
//! The object is a file in `/dev/shm`. It holds a magic word, the header's length and SHA-256, a
//! JSON header that lists the tensors of the graph's state, and then the tensors' bytes, each
//! aligned to 64.
//!
//! The file is written under a temporary name and then renamed, so a reader never sees half of it.
//! It is written with `write` and not through a mapping, so running out of room is an error instead
//! of SIGBUS.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

use memmap2::MmapRaw;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::FusedCscSamplingGraph;
use super::name::{FOLDER, Name};
use crate::runtime::error::{Error, Result, ensure, error};
use crate::runtime::mapped::reading::ensure_reads_were_sound;
use crate::runtime::tensor::Array;
use crate::runtime::torch;
use crate::storage::state::{Attributes, State};
use crate::storage::{atomic, file};

const MAGIC: [u8; 8] = *b"gbshm\0\0\x01";
/// The magic word, the header's length and its digest.
const PREFIX: usize = 8 + 8 + 32;
const ALIGNMENT: usize = 64;

#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    dtype: i8,
    shape: Vec<i64>,
    bytes: usize,
}

type Header = Vec<(String, Vec<Stored>)>;

impl FusedCscSamplingGraph {
    /// Copies the graph into shared memory, and returns the copy, which owns `name`.
    ///
    /// The name is released when the copy is dropped or its process ends. Until then, other
    /// processes cannot copy to it. If this process does, the name passes to the new copy, and
    /// graphs that are already loaded keep the old one.
    ///
    /// ```
    /// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
    /// # use graphbolt::FusedCscSamplingGraph as Fused;
    /// let graph = Fused::new(ids(&[0, 1]), ids(&[0]), Default::default())?;
    /// let _owner = graph.copy_to_shared_memory("one loop")?;
    /// assert_eq!(Fused::load_from_shared_memory("one loop")?.num_edges()?, 1);
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn copy_to_shared_memory(&self, name: &str) -> Result<Self> {
        let copy = || {
            self.check_shapes()?;
            Name::ensure_free(name)?;
            let file = atomic::unfinished_file(Path::new(FOLDER), "graphbolt-", 0o600)?;
            write(&self.state()?, file.as_file())?;
            let graph = Self::from_state(read(&file.reopen()?)?)?;
            Ok(Self { _name: Some(Arc::new(Name::give(name, file)?)), ..graph })
        };
        copy().map_err(|error: Error| {
            error.within(format!("cannot copy to shared memory '{name}' in {FOLDER}"))
        })
    }

    /// Maps the graph that a process of this user copied to `name`. Writes are seen by all.
    pub fn load_from_shared_memory(name: &str) -> Result<Self> {
        let load = || Self::from_state(read(&Name::open(name)?)?);
        load().map_err(|error| error.within(format!("cannot load shared memory '{name}'")))
    }
}

fn write(state: &State, file: &File) -> Result<()> {
    let (mut header, mut arrays) = (Header::new(), Vec::new());
    for (section, tensors) in state {
        let mut stored = Vec::new();
        for (name, tensor) in tensors {
            let array = Array::new(name, tensor)?;
            let (dtype, bytes) = (array.dtype(), array.bytes().len());
            stored.push(Stored { name: name.clone(), dtype, shape: tensor.size(), bytes });
            arrays.push(array);
        }
        header.push((section.clone(), stored));
    }
    let header = serde_json::to_vec(&header).map_err(std::io::Error::from)?;
    let length = (header.len() as u64).to_le_bytes();

    let mut out = BufWriter::new(file);
    let front = [&MAGIC[..], &length, &Sha256::digest(&header), &header].concat();
    for part in std::iter::once(&front[..]).chain(arrays.iter().map(Array::bytes)) {
        file::write_in_steps(&mut out, part)?;
        out.write_all(&[0; ALIGNMENT][..part.len().next_multiple_of(ALIGNMENT) - part.len()])?;
    }
    out.flush()?;
    ensure_reads_were_sound()
}

fn read(mut file: &File) -> Result<State> {
    let damaged = |cause: &str| error!("it is damaged: {cause}");
    let mut prefix = [0; PREFIX];
    file.read_exact(&mut prefix).map_err(|_| damaged("it is too short for a header"))?;
    let (magic, length, digest) = (&prefix[..8], &prefix[8..16], &prefix[16..]);
    ensure!(magic == MAGIC, "it does not hold a graph of this version of graphbolt");
    let mut text = Vec::new();
    file.take(u64::from_le(bytemuck::pod_read_unaligned(length))).read_to_end(&mut text)?;
    if Sha256::digest(&text)[..] != *digest {
        return Err(damaged("its header does not match its checksum"));
    }
    let header: Header =
        serde_json::from_slice(&text).map_err(|cause| damaged(&cause.to_string()))?;

    let mapping = Arc::new(MmapRaw::map_raw(file)?);
    let mut offset = PREFIX + text.len();
    let mut state = State::new();
    for (section, stored) in header {
        let mut tensors = Attributes::new();
        for Stored { name, dtype, shape, bytes } in stored {
            offset = offset.next_multiple_of(ALIGNMENT);
            let tensor = torch::adopt_mapped(&mapping, offset, bytes, &shape, dtype);
            tensors.insert(name, tensor.map_err(|cause| damaged(&cause.to_string()))?);
            offset += bytes;
        }
        state.insert(section, tensors);
    }
    Ok(state)
}
