//! Sections of named tensors in a safetensors file: written atomically, and read by mapping it.
//!
//! A tensor's key is `section/name`. The header's metadata has `graphbolt.kind`, `graphbolt.format`
//! and `graphbolt.sections`, a JSON list of `[section, [names]]` that keeps their order.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::draft::{Draft, cannot_save};
use crate::error::{ensure, error};
use crate::tensor::Array;
use crate::{Attributes, Result, State, torch};

const KIND: &str = "graphbolt.kind";
const FORMAT: &str = "graphbolt.format";
const SECTIONS: &str = "graphbolt.sections";

/// Torch's code for each dtype that safetensors has.
const DTYPES: [(i8, Dtype); 19] = [
    (0, Dtype::U8),
    (1, Dtype::I8),
    (2, Dtype::I16),
    (3, Dtype::I32),
    (4, Dtype::I64),
    (5, Dtype::F16),
    (6, Dtype::F32),
    (7, Dtype::F64),
    (9, Dtype::C64),
    (11, Dtype::BOOL),
    (15, Dtype::BF16),
    (23, Dtype::F8_E5M2),
    (24, Dtype::F8_E4M3),
    (25, Dtype::F8_E5M2FNUZ),
    (26, Dtype::F8_E4M3FNUZ),
    (27, Dtype::U16),
    (28, Dtype::U32),
    (29, Dtype::U64),
    (44, Dtype::F8_E8M0),
];

/// What a file holds, and the version of its layout.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) kind: &'static str,
    pub(crate) version: u32,
}

/// A tensor that is still to be written.
pub(crate) struct Entry<'a> {
    pub(crate) dtype: i8,
    pub(crate) shape: Vec<usize>,
    /// Writes exactly its bytes.
    pub(crate) write: Writing<'a>,
}

pub(crate) type Writing<'a> = Box<dyn FnOnce(&mut dyn Write) -> Result<()> + 'a>;
pub(crate) type Sections<'a> = IndexMap<String, IndexMap<String, Entry<'a>>>;

impl<'a> Entry<'a> {
    pub(crate) fn of(name: &'a str, tensor: &'a tch::Tensor) -> Result<Self> {
        let dtype = crate::tensor::dense_layout(name, tensor)?.dtype;
        let write = move |out: &mut dyn Write| {
            let on_host = tensor.f_to_device(tch::Device::Cpu)?;
            Ok(out.write_all(Array::new(name, &on_host)?.bytes())?)
        };
        let shape = tensor.size().into_iter().map(|size| size as usize).collect();
        Ok(Self { dtype, shape, write: Box::new(write) })
    }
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
    /// Until the new file is whole and on the disk, `path` keeps what it held.
    pub(crate) fn write(self, path: &Path, sections: Sections<'_>) -> Result<()> {
        self.draft(path, sections)?.publish()
    }

    pub(crate) fn draft(self, path: &Path, sections: Sections<'_>) -> Result<Draft> {
        let write = || {
            let (header, writings) = self.header(sections)?;
            Draft::new(path, |out| {
                out.write_all(&(header.len() as u64).to_le_bytes())?;
                out.write_all(&header)?;
                writings.into_iter().try_for_each(|write| write(out))
            })
        };
        write().map_err(|error| cannot_save(path, error))
    }

    fn header<'a>(self, sections: Sections<'a>) -> Result<(Vec<u8>, Vec<Writing<'a>>)> {
        let (mut order, mut entries) = (Vec::new(), Vec::new());
        for (section, tensors) in sections {
            let mut names = Vec::new();
            for (name, entry) in tensors {
                let Some(&(_, dtype)) = DTYPES.iter().find(|known| known.0 == entry.dtype) else {
                    let dtype = torch::dtype_name(entry.dtype)?;
                    return Err(error!(
                        "'{name}' has dtype {dtype}, which safetensors cannot hold"
                    ));
                };
                entries.push((format!("{section}/{name}"), dtype, entry));
                names.push(name);
            }
            order.push((section, names));
        }
        // The format allows no padding, so the widest go first to keep each one aligned.
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.1.bitsize()));
        let (mut infos, mut writings, mut end) = (Vec::new(), Vec::new(), 0);
        for (key, dtype, Entry { shape, write, .. }) in entries {
            let start = end;
            end += shape.iter().product::<usize>() * (dtype.bitsize() / 8);
            infos.push((key, TensorInfo { dtype, shape, data_offsets: (start, end) }));
            writings.push(write);
        }
        let invalid = |cause: &dyn std::fmt::Display| error!("its header is not valid: {cause}");
        let notes = HashMap::from([
            (KIND.to_owned(), self.kind.to_owned()),
            (FORMAT.to_owned(), self.version.to_string()),
            (SECTIONS.to_owned(), serde_json::to_string(&order).map_err(|it| invalid(&it))?),
        ]);
        let metadata = Metadata::new(Some(notes), infos).map_err(|it| invalid(&it))?;
        // A JSON value has its keys in order, so that equal graphs give equal files.
        let mut header = serde_json::to_value(&metadata).map_err(|it| invalid(&it))?;
        header.sort_all_objects();
        let mut header = header.to_string().into_bytes();
        header.resize((header.len() + 8).next_multiple_of(64) - 8, b' ');
        Ok((header, writings))
    }

    /// Maps the file, and hands `open` its tensors. A write to one stays in this process.
    pub(crate) fn read<T>(self, path: &Path, open: impl FnOnce(State) -> Result<T>) -> Result<T> {
        let read = || {
            // Before it is opened, which would wait for a pipe's writer.
            ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
            let file = File::open(path)?;
            ensure!(file.metadata()?.len() > 0, "the file is empty");
            let mapping = torch::map_privately(&file)?;
            let (header_len, metadata) = SafeTensors::read_metadata(&mapping)
                .map_err(|error| self.diagnose(error, &mapping))?;
            let (order, mapping) = (self.order(&metadata)?, Arc::new(mapping.into()));
            let mut state = State::new();
            for (section, names) in order {
                let mut tensors = Attributes::new();
                for name in names {
                    let key = format!("{section}/{name}");
                    let info = metadata.info(&key);
                    let info = info.ok_or_else(|| error!("it is damaged: '{key}' is missing"))?;
                    let dtype = DTYPES.iter().find(|known| known.1 == info.dtype);
                    let dtype = dtype.ok_or_else(|| error!("'{key}' has an unknown dtype"))?.0;
                    let shape: Vec<_> = info.shape.iter().map(|&size| size as i64).collect();
                    let (start, len) = (
                        8 + header_len + info.data_offsets.0,
                        info.data_offsets.1 - info.data_offsets.0,
                    );
                    ensure!(
                        start.is_multiple_of(info.dtype.bitsize() / 8),
                        "it is damaged: '{key}' is not aligned"
                    );
                    tensors.insert(name, torch::adopt_mapped(&mapping, start, len, &shape, dtype)?);
                }
                state.insert(section, tensors);
            }
            open(state)
        };
        read().map_err(|error| error.within(format!("cannot load '{}'", path.display())))
    }

    fn order(self, metadata: &Metadata) -> Result<Vec<(String, Vec<String>)>> {
        let note = |key| metadata.metadata().as_ref().and_then(|notes| notes.get(key));
        let (wanted, version) = (self.kind, self.version);
        let (Some(kind), Some(format), Some(order)) = (note(KIND), note(FORMAT), note(SECTIONS))
        else {
            return Err(error!("it is a safetensors file, but not a {wanted} saved by graphbolt"));
        };
        ensure!(kind == wanted, "it holds a {kind}, not a {wanted}");
        ensure!(
            *format == version.to_string(),
            "it has format {format}, but only {version} is known; upgrade graphbolt"
        );
        serde_json::from_str(order)
            .map_err(|error| error!("its list of tensors is damaged: {error}"))
    }

    fn diagnose(self, error: SafeTensorError, bytes: &[u8]) -> crate::Error {
        let (len, kind) = (bytes.len(), self.kind);
        match (error, bytes.get(8..10)) {
            (
                SafeTensorError::InvalidHeaderLength | SafeTensorError::MetadataIncompleteBuffer,
                Some(b"{\""),
            ) => {
                error!(
                    "it is truncated or damaged: its {len} bytes are not as many as its header lists"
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
