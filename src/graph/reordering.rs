//! Putting the rows of an edge attribute in another order, even if they are larger than memory.
//!
//! A graph keeps its edge attributes by position, so building or splitting it copies them. The copy
//! of a large table that lies in a file goes to a temporary file, which is mapped and then deleted.

use std::io::Write;

use tch::Tensor;

use super::saving::FILE;
use crate::cuda;
use crate::primitives::select::select_beside;
use crate::runtime::error::{ErrorKind, Result};
use crate::runtime::tensor::{Array, dense_layout};
use crate::runtime::torch;
use crate::storage::file::{Entry, Sections};
use crate::storage::state::take;

/// A smaller copy is made in memory.
const LARGE: usize = 64 << 20;
/// So many bytes are in memory at a time.
const STEP: usize = 16 << 20;
/// Under this name a file's tensor counts as an attribute, which is not read at load.
const SECTION: &str = "edge_attributes.0";

/// Whether it is a large table of features on the host. Times and weights never are.
pub(crate) fn is_large_table(values: &Tensor) -> Result<bool> {
    let layout = dense_layout("an attribute", values)?;
    let is_table = layout.rank > 1 && layout.len > values.size()[0] as usize;
    Ok(layout.on_cpu && is_table && layout.len.saturating_mul(layout.item_size) > LARGE)
}

fn lies_in_a_file(values: &Tensor) -> Result<bool> {
    let layout = torch::layout_of(values)?;
    if torch::mapped_from(values, &layout).is_some() {
        return Ok(true);
    }
    let is_its_file = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|it| usize::from_str_radix(it, 16).unwrap_or(0));
        let path = &line[line.find('/')?..];
        let is_memory = path.starts_with("/dev/") || path.starts_with("/memfd:");
        Some((start..end).contains(&layout.address) && !is_memory)
    };
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    Ok(String::from_utf8_lossy(&maps).lines().any(|line| is_its_file(line) == Some(true)))
}

/// The `rows` of `values`, on the device of `values`.
pub(crate) fn reordered(values: &Tensor, rows: &Tensor) -> Result<Tensor> {
    if is_large_table(values)? && !cuda::is_cuda(rows) && lies_in_a_file(values)? {
        torch::verify(values)?; // Or damage would be copied under a checksum that matches it.
        match through_a_file(values, rows) {
            // With no room on the disk, or a dtype that a file cannot hold, memory may still do.
            Err(error) if error.kind() != ErrorKind::Interrupted => {}
            result => return result,
        }
    }
    select_beside(values, rows)
}

fn through_a_file(values: &Tensor, rows: &Tensor) -> Result<Tensor> {
    let (mut entry, count) = (Entry::of("rows", values)?, rows.numel());
    let width =
        dense_layout("rows", values)?.item_size * entry.shape[1..].iter().product::<usize>();
    entry.shape[0] = count;
    entry.write = Box::new(move |out: &mut dyn Write| {
        let step = (STEP / width).max(1);
        (0..count).step_by(step).try_for_each(|start| {
            let some = rows.f_narrow(0, start as i64, step.min(count - start) as i64)?;
            Ok(out.write_all(Array::new("rows", &select_beside(values, &some)?)?.bytes())?)
        })
    });
    let file = tempfile::NamedTempFile::with_prefix("graphbolt-")?;
    let sections = Sections::from([(SECTION.into(), [("rows".into(), entry)].into())]);
    FILE.write_to(file.as_file(), sections)?;
    // It is closed first, since a file that is open for writing cannot be leased.
    let path = file.into_temp_path();
    FILE.read(&path, false, |mut state| take(&mut take(&mut state, SECTION)?, "rows"))
}
