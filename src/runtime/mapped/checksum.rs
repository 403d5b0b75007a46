//! The CRC-32 checksums of a file's header and tensors.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use crc32fast::Hasher;
use safetensors::tensor::TensorInfo;

use crate::runtime::error::Result;
use crate::runtime::{memory, parallel};

/// The bytes in one thread's task.
const TASK: usize = 8 << 20;
/// The bytes read at a time, which stay in the cache.
const STEP: usize = 256 << 10;

/// A run of a file's bytes: one tensor, or the header.
pub(crate) struct Extent {
    pub(crate) key: String,
    pub(crate) bytes: Range<usize>,
    /// Whether this is an attribute that is too large to verify at every load.
    pub(crate) is_large: bool,
    /// Whether it has one value for each row, as times and weights do.
    pub(crate) is_column: bool,
    /// The checksum stored in the file. If the file has none, the first read of the bytes sets it.
    pub(crate) checksum: OnceLock<u32>,
}

impl Extent {
    pub(crate) fn new(key: String, bytes: Range<usize>) -> Self {
        Self { key, bytes, is_large: false, is_column: false, checksum: OnceLock::new() }
    }

    /// Whether these bytes of the file match the checksum. This reads the file itself, because the
    /// mapping also shows what this process has written to its tensors.
    pub(crate) fn matches(&self, file: &File) -> Result<bool> {
        let mut sums = Vec::new();
        memory::reserve(&mut sums, self.bytes.len().div_ceil(TASK))?;
        sums.resize_with(self.bytes.len().div_ceil(TASK), Hasher::new);
        parallel::for_each(self.bytes.clone().step_by(TASK).zip(&mut sums), |(start, sum)| {
            add(sum, file, start..self.bytes.end.min(start + TASK))
        })?;
        let mut total = Hasher::new();
        sums.iter().for_each(|sum| total.combine(sum));
        Ok(self.accepts(total))
    }

    /// As [`Self::matches`], for a thread that must not start a pool.
    pub(crate) fn matches_serially(&self, file: &File) -> Result<bool> {
        let mut total = Hasher::new();
        add(&mut total, file, self.bytes.clone())?;
        Ok(self.accepts(total))
    }

    fn accepts(&self, found: Hasher) -> bool {
        let found = found.finalize();
        *self.checksum.get_or_init(|| found) == found
    }
}

fn add(sum: &mut Hasher, file: &File, bytes: Range<usize>) -> Result<()> {
    let mut buffer = Vec::new();
    memory::reserve(&mut buffer, bytes.len().min(STEP))?;
    for start in bytes.clone().step_by(STEP) {
        buffer.resize(STEP.min(bytes.end - start), 0);
        file.read_exact_at(&mut buffer, start as u64)?;
        sum.update(&buffer);
    }
    Ok(())
}

/// The header's checksum. It covers these lines of text: the kind, the format, the list of
/// sections, and then each tensor's dtype, shape and checksum, as in `F32 [3, 2] 0badf00d`. Offsets
/// are left out, so it stays valid if another safetensors writer rearranges the tensors.
pub(crate) fn of_header<'a>(
    notes: [&str; 3],
    tensors: impl IntoIterator<Item = &'a TensorInfo>,
    checksums: &[u32],
) -> u32 {
    let mut sum = Hasher::new();
    notes.iter().for_each(|note| sum.update(format!("{note}\n").as_bytes()));
    for (TensorInfo { dtype, shape, .. }, checksum) in tensors.into_iter().zip(checksums) {
        let shape: Vec<_> = shape.iter().map(usize::to_string).collect();
        sum.update(format!("{dtype} [{}] {checksum:08x}\n", shape.join(", ")).as_bytes());
    }
    sum.finalize()
}

pub(crate) fn encode(checksums: &[u32]) -> String {
    checksums.iter().map(|sum| format!("{sum:08x}")).collect::<Vec<_>>().join(" ")
}

pub(crate) fn decode(text: &str) -> Option<Vec<u32>> {
    text.split(' ').map(|sum| u32::from_str_radix(sum, 16).ok()).collect()
}
