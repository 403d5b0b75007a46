//! Compiles a family of kernels, and caches the machine code on disk for later processes.
//!
//! A cached file is named by a hash of the source, the options and NVRTC's version, so a stale one
//! is never used.

use std::io::Write;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::nvrtc::Nvrtc;
use crate::runtime::error::Result;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Family {
    Negative,
    Relabel,
    Rows,
    Select,
    Walk,
}

impl Family {
    fn source(self) -> String {
        let (name, text) = match self {
            Self::Negative => ("negative.cu", include_str!("negative.cu")),
            Self::Relabel => ("relabel.cu", include_str!("relabel.cu")),
            Self::Rows => ("rows.cu", include_str!("rows.cu")),
            Self::Select => ("select.cu", include_str!("select.cu")),
            Self::Walk => ("walk.cu", include_str!("walk.cu")),
        };
        format!("{}#line 1 \"{name}\"\n{text}", include_str!("common.cuh"))
    }
}

/// What the driver loads for a GPU of that compute capability.
pub(super) fn image(family: Family, architecture: i32) -> Result<Vec<u8>> {
    let nvrtc = Nvrtc::get()?;
    let (source, options) = (family.source(), nvrtc.options(architecture)?);
    let name = Sha256::digest(format!("{:?} {options:?} {source}", nvrtc.version()?));
    let path = folder().map(|folder| folder.join(format!("{name:x}")));

    // A file is a digest and then the image, so a damaged one is compiled again.
    let stored = path.as_ref().and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    if let Some((digest, image)) = stored.split_first_chunk::<32>()
        && Sha256::digest(image)[..] == digest[..]
    {
        return Ok(image.to_vec());
    }
    let image = nvrtc.compile(&source, &options)?;
    // Where nothing can be written, each process compiles for itself.
    path.and_then(|path| {
        let folder = path.parent()?;
        std::fs::create_dir_all(folder).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
        file.write_all(&[&Sha256::digest(&image)[..], &image].concat()).ok()?;
        file.persist(path).ok()
    });
    Ok(image)
}

fn folder() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(cache.join("graphbolt/kernels"))
}
