//! Writing a file, with its checksums.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use indexmap::IndexMap;
use safetensors::tensor::{Metadata, TensorInfo};
use tch::Kind;

use super::{CHECKSUMS, DTYPES, FORMAT, Format, KIND, SECTIONS};
use crate::runtime::error::{Result, error};
use crate::runtime::mapped::checksum;
use crate::runtime::mapped::reading::ensure_reads_were_sound;
use crate::runtime::stored::Piece;
use crate::runtime::tensor::{Array, code_of_kind};
use crate::runtime::{parallel, torch};
use crate::storage::atomic::{self, cannot_save};
use crate::storage::state::State;

/// Bytes are checksummed and written this many at a time.
const STEP: usize = 256 << 10;
const COPY_STEP: usize = 16 << 20;
/// The file is synced after this many bytes, because the wait for a sync cannot be interrupted.
const SYNC_STEP: usize = 64 << 20;

/// A tensor that is still to be written.
pub(crate) struct Entry<'a> {
    pub(crate) dtype: i8,
    pub(crate) shape: Vec<usize>,
    /// Writes the tensor's bytes, exactly as many as its dtype and shape imply.
    pub(crate) write: Writing<'a>,
}

pub(crate) type Writing<'a> = Box<dyn FnOnce(&mut dyn Write) -> Result<()> + 'a>;
pub(crate) type Sections<'a> = IndexMap<String, IndexMap<String, Entry<'a>>>;

impl<'a> Entry<'a> {
    pub(crate) fn of(name: &'a str, tensor: &'a tch::Tensor) -> Result<Self> {
        let layout = crate::runtime::tensor::dense_layout(name, tensor)?;
        let (dtype, bytes) = (layout.dtype, layout.len.saturating_mul(layout.item_size));
        let write = move |out: &mut dyn Write| {
            torch::verify(tensor)?; // Or damage would be saved under a checksum that matches it.
            // What must be copied first, such as a slice of columns, is copied a part at a time.
            let parts = match (layout.on_cpu && layout.contiguous) || bytes <= COPY_STEP {
                true => vec![tensor.shallow_clone()],
                false => tensor.f_detach()?.f_chunk(bytes.div_ceil(COPY_STEP) as i64, 0)?,
            };
            parts.iter().try_for_each(|part| {
                write_in_steps(out, Array::new(name, &part.f_to_device(tch::Device::Cpu)?)?.bytes())
            })
        };
        let shape = tensor.size().into_iter().map(|size| size as usize).collect();
        Ok(Self { dtype, shape, write: Box::new(write) })
    }

    /// The entry of one piece of an index.
    pub(crate) fn of_piece(name: &'a str, piece: &'a Piece<'_>) -> Result<Self> {
        let (bytes, size) = match piece {
            Piece::Tensor(tensor) => return Self::of(name, tensor),
            Piece::Words(words) => (bytemuck::cast_slice(words), 8),
            Piece::Bytes(bytes, alignment) => (*bytes, *alignment),
        };
        let kind = match size {
            8 => Kind::Int64,
            4 => Kind::Int,
            _ => Kind::Uint8,
        };
        let write = Box::new(move |out: &mut dyn Write| write_in_steps(out, bytes));
        Ok(Self {
            dtype: code_of_kind(kind),
            shape: vec![bytes.len() / kind.elt_size_in_bytes()],
            write,
        })
    }
}

/// Like `write_all`, but Ctrl-C can end it.
pub(crate) fn write_in_steps(out: &mut dyn Write, bytes: &[u8]) -> Result<()> {
    bytes.chunks(STEP).try_for_each(|bytes| {
        parallel::check_interrupt()?;
        Ok(out.write_all(bytes)?)
    })
}

/// The entries that write `state`.
pub(crate) fn sections(state: &State) -> Result<Sections<'_>> {
    let entries = state.iter().map(|(section, tensors)| {
        let entries = tensors.iter().map(|(name, it)| Ok((name.clone(), Entry::of(name, it)?)));
        Ok((section.clone(), entries.collect::<Result<_>>()?))
    });
    entries.collect()
}

impl Format {
    /// Saves atomically: `path` keeps its old file until the new one is complete and on the disk.
    pub(crate) fn write(self, path: &Path, sections: Sections<'_>) -> Result<()> {
        atomic::replace(path, |file| self.write_to(file, sections))
            .map_err(|error| cannot_save(path, error))
    }

    /// Fills an empty file.
    pub(crate) fn write_to(self, file: &File, sections: Sections<'_>) -> Result<()> {
        let (mut order, mut tensors, mut writings) = (Vec::new(), Vec::new(), Vec::new());
        for (section, entries) in sections {
            let mut names = Vec::new();
            for (name, Entry { dtype, shape, write }) in entries {
                let Some(&(_, dtype)) = DTYPES.iter().find(|known| known.0 == dtype) else {
                    let dtype = torch::dtype_name(dtype)?;
                    return Err(error!(
                        "'{name}' has dtype {dtype}, which safetensors cannot hold"
                    ));
                };
                writings.push((tensors.len(), write));
                let info = TensorInfo { dtype, shape, data_offsets: (0, 0) };
                tensors.push((format!("{section}/{name}"), info));
                names.push(name);
            }
            order.push((section, names));
        }
        // The format allows no padding, so write the widest dtypes first to keep every tensor
        // aligned.
        writings.sort_by_key(|(at, _)| std::cmp::Reverse(tensors[*at].1.dtype.bitsize()));
        let (mut stored, mut end) = (Vec::new(), 0);
        for &(at, _) in &writings {
            let (start, info) = (end, &mut tensors[at].1);
            end += info.shape.iter().product::<usize>() * (info.dtype.bitsize() / 8);
            info.data_offsets = (start, end);
            stored.push(tensors[at].clone());
        }

        let order = serde_json::to_string(&order).map_err(io::Error::from)?;
        let version = self.version.to_string();
        let header = |checksums: &[u32]| {
            let infos = tensors.iter().map(|tensor| &tensor.1);
            let own = checksum::of_header([self.kind, &version, &order], infos, checksums);
            let checksums = checksum::encode(&[checksums, &[own]].concat());
            let notes = [
                (KIND, self.kind),
                (FORMAT, &version),
                (SECTIONS, &order),
                (CHECKSUMS, &checksums),
            ];
            encode_header(notes.map(|(key, text)| (key.into(), text.into())).into(), stored.clone())
        };
        // The header's length does not depend on the checksums. So write it with zeros first, and
        // again once they are known.
        let mut checksums = vec![0; tensors.len()];
        let mut out =
            BufWriter::with_capacity(STEP, Summing { file, sum: Default::default(), unsynced: 0 });
        out.get_mut().file.write_all(&header(&checksums)?)?;
        for (at, write) in writings {
            write(&mut Buffered(&mut out))?;
            out.flush()?;
            checksums[at] = std::mem::take(&mut out.get_mut().sum).finalize();
        }
        ensure_reads_were_sound()?;
        Ok(file.write_all_at(&header(&checksums)?, 0)?)
    }
}

/// The header's length, and its JSON.
fn encode_header(
    notes: HashMap<String, String>,
    tensors: Vec<(String, TensorInfo)>,
) -> Result<Vec<u8>> {
    let invalid = |cause: &dyn std::fmt::Display| error!("its header is not valid: {cause}");
    let metadata = Metadata::new(Some(notes), tensors).map_err(|it| invalid(&it))?;
    // Sort the keys, so that equal graphs give identical files.
    let mut header = serde_json::to_value(&metadata).map_err(|it| invalid(&it))?;
    header.sort_all_objects();
    let mut header = header.to_string().into_bytes();
    header.resize((header.len() + 8).next_multiple_of(64) - 8, b' ');
    Ok([&(header.len() as u64).to_le_bytes()[..], &header].concat())
}

/// A writer that computes the checksum of what passes through it.
struct Summing<'a> {
    file: &'a File,
    sum: crc32fast::Hasher,
    unsynced: usize,
}

impl Write for Summing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= SYNC_STEP {
            self.file.sync_data()?;
            self.unsynced = 0;
        }
        let written = self.file.write(bytes)?;
        self.unsynced += written;
        self.sum.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Forces every byte through the buffer, which a long slice would bypass. The checksum and the file
/// then see the same copy, even if another thread is writing to the tensor.
struct Buffered<'a, W>(&'a mut W);

impl<W: Write> Write for Buffered<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&bytes[..bytes.len().min(STEP / 2)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
