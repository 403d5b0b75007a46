//! Opening a file: its header, its checksums, and tensors on its mapping.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::Metadata;
use safetensors::{SafeTensorError, SafeTensors};
use tch::Tensor;

use super::{CHECKSUMS, DTYPES, FORMAT, Format, KIND, SECTIONS};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::mapped::checksum::{self, Extent};
use crate::runtime::mapped::file::{MappedFile, Reference};
use crate::runtime::mapped::reading::ensure_reads_were_sound;
use crate::runtime::torch;
use crate::storage::state::State;

/// An attribute of more bytes than this is not read at load, unless everything is verified.
const LARGE: usize = 64 << 20;

/// Each section's name, and those of its tensors.
type Order = Vec<(String, Vec<String>)>;

impl Format {
    /// Maps the file, and passes its tensors to `open`. Writes to them never reach the file.
    pub(crate) fn read<T>(
        self,
        path: &Path,
        verify: bool,
        open: impl FnOnce(State) -> Result<T>,
    ) -> Result<T> {
        self.read_as((path, path), verify, open)
    }

    /// As [`Self::read`] of the file at `source`, which errors call `path`.
    pub(crate) fn read_as<T>(
        self,
        (source, path): (&Path, &Path),
        verify: bool,
        open: impl FnOnce(State) -> Result<T>,
    ) -> Result<T> {
        // Discard any error that an earlier, failed call left behind about another file.
        let _ = ensure_reads_were_sound();
        let read = || {
            // Check before opening, because opening a pipe would wait for its writer.
            ensure!(fs::metadata(source)?.is_file(), "it is not a regular file");
            let (file, (order, metadata)) = self.map(File::open(source)?, path)?;
            let (mut state, mut position) = (State::new(), 0);
            for (section, names) in order {
                let tensors = state.entry(section.clone()).or_default();
                for name in names {
                    let key = format!("{section}/{name}");
                    let info = metadata.info(&key).ok_or_else(|| missing(&key))?;
                    let dtype = DTYPES.iter().find(|known| known.1 == info.dtype);
                    let dtype = dtype.ok_or_else(|| error!("'{key}' has an unknown dtype"))?.0;
                    let shape: Vec<_> = info.shape.iter().map(|&size| size as i64).collect();
                    tensors.insert(name, torch::adopt_saved(file.tensor(position), &shape, dtype)?);
                    position += 1;
                }
            }
            // If both fail, report both: the fault in the graph is more telling than a bad
            // checksum.
            let value = match (file.verify_at_load(verify), open(state)) {
                (Err(damage), Err(cause)) if damage.kind() == cause.kind() => {
                    return Err(cause.within(damage));
                }
                (verified, opened) => verified.and(opened)?,
            };
            file.finish_loading().map(|()| value)
        };
        read().map_err(|error| error.within(format!("cannot load '{}'", path.display())))
    }

    fn map(self, file: File, path: &Path) -> Result<(Arc<MappedFile>, (Order, Metadata))> {
        MappedFile::open((file, path), |bytes| {
            let (header_len, metadata) =
                SafeTensors::read_metadata(bytes).map_err(|error| self.diagnose(error, bytes))?;
            let (order, extents) = self.contents(&metadata, 8 + header_len)?;
            Ok((extents, (order, metadata)))
        })
    }

    /// The bytes of a tensor that another process has loaded, on a mapping of our own.
    pub(crate) fn read_referenced(
        self,
        Reference { file, path, key, checksum }: Reference,
    ) -> Result<Tensor> {
        let read = || {
            let (file, _) = self.map(file, &path)?;
            let at = file
                .find(&key, checksum)
                .ok_or_else(|| error!("it was overwritten after it was sent"))?;
            let tensor = file.tensor(at);
            tensor.verify_unless_large()?;
            let len = tensor.bytes().len() as i64;
            file.finish_loading().and_then(|()| torch::adopt_saved(tensor, &[len], 0))
        };
        read().map_err(|error| error.within(format!("cannot load '{}'", path.display())))
    }

    /// Whether the header of the file at `path` says that it is of this kind.
    pub(crate) fn is_kind_of(self, path: &Path) -> bool {
        let kind = || {
            let mut file = BufReader::new(File::open(path).ok()?);
            let mut len = [0; 8];
            file.read_exact(&mut len).ok()?;
            let header: serde_json::Value =
                serde_json::from_reader(file.take(u64::from_le_bytes(len))).ok()?;
            Some(header["__metadata__"][KIND] == self.kind)
        };
        path.is_file() && kind() == Some(true)
    }

    /// Parses the header. Returns the tensors' names, and their extents followed by the header's
    /// own. The tensors' bytes begin at offset `start`.
    fn contents(self, metadata: &Metadata, start: usize) -> Result<(Order, Vec<Extent>)> {
        let note = |key| metadata.metadata().as_ref().and_then(|notes| notes.get(key));
        let (wanted, newest) = (self.kind, self.version);
        let (Some(kind), Some(format), Some(listed)) = (note(KIND), note(FORMAT), note(SECTIONS))
        else {
            return Err(error!("it is a safetensors file, but not a {wanted} saved by graphbolt"));
        };
        ensure!(kind == wanted, "it holds a {kind}, not a {wanted}");
        ensure!(
            (1..=newest).any(|known| known.to_string() == *format),
            "it has format {format}, but only those up to {newest} are known; upgrade graphbolt"
        );
        let order: Order = serde_json::from_str(listed)
            .map_err(|error| error!("its list of tensors is damaged: {error}"))?;

        let (mut infos, mut extents) = (Vec::new(), Vec::new());
        for (section, names) in &order {
            for name in names {
                let key = format!("{section}/{name}");
                let info = metadata.info(&key).ok_or_else(|| missing(&key))?;
                let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
                ensure!(
                    bytes.start.is_multiple_of(info.dtype.bitsize() / 8),
                    "it is damaged: '{key}' is not aligned"
                );
                let mut extent = Extent::new(key, bytes);
                extent.is_large = section.contains("_attributes.") && extent.bytes.len() > LARGE;
                extent.is_column = info.shape.iter().skip(1).all(|&size| size == 1);
                extents.push(extent);
                infos.push(info);
            }
        }
        if format != "1" || note(CHECKSUMS).is_some() {
            let checksums = note(CHECKSUMS).and_then(|text| checksum::decode(text));
            let is_sound = |checksums: &Vec<u32>| {
                checksums.split_last().is_some_and(|(&own, tensors)| {
                    tensors.len() == infos.len()
                        && own
                            == checksum::of_header([kind, format, listed], infos.clone(), tensors)
                })
            };
            let checksums = checksums
                .filter(is_sound)
                .ok_or_else(|| error!("it is damaged: its header does not match its checksum"))?;
            extents
                .iter_mut()
                .zip(checksums)
                .for_each(|(extent, sum)| extent.checksum = sum.into());
        }
        extents.push(Extent::new("the header".into(), 0..start));
        Ok((order, extents))
    }

    fn diagnose(self, error: SafeTensorError, bytes: &[u8]) -> crate::runtime::error::Error {
        let (len, kind) = (bytes.len(), self.kind);
        match (error, bytes.get(8..10)) {
            (
                SafeTensorError::InvalidHeaderLength | SafeTensorError::MetadataIncompleteBuffer,
                Some(b"{\""),
            ) => {
                error!(
                    "it is truncated or damaged: its {len} bytes are not as many as its header \
                     lists"
                )
            }
            (error, Some(b"{\"")) => error!("its header is damaged: {error}"),
            (_, None) => error!("it is truncated, or is no {kind}: it has only {len} bytes"),
            _ if bytes.starts_with(b"PK") => {
                error!(
                    "it is a zip archive, as torch.save and numpy.savez write, not a saved {kind}"
                )
            }
            _ => error!("it is not a {kind} saved by graphbolt; read_edges reads lists of edges"),
        }
    }
}

fn missing(key: &str) -> crate::runtime::error::Error {
    error!("it is damaged: '{key}' is missing")
}
