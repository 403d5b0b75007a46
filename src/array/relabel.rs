//! Renumbering several id arrays in place.

use tch::{Device, Kind, Tensor};

use super::id_array;
use crate::primitives::compact::unique_and_compact;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel::{self, carve};
use crate::runtime::torch::{self, Layout};

/// Numbers the distinct ids by first appearance, array after array, and overwrites the arrays with
/// those numbers. Returns the old id of each number.
///
/// An array that is listed twice is renumbered once. Any other overlap is an error.
///
/// ```
/// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
/// let arrays = [ids(&[9, 4, 9]), ids(&[2, 4])];
/// assert_eq!(graphbolt::array::relabel_(&arrays)?, ids(&[9, 4, 2]));
/// assert_eq!(arrays, [ids(&[0, 1, 0]), ids(&[2, 1])]);
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn relabel_(arrays: &[Tensor]) -> Result<Tensor> {
    let (mut distinct, mut layouts, mut width) = (Vec::new(), Vec::new(), None);
    let mut seen = std::collections::HashSet::new();
    seen.try_reserve(arrays.len())
        .map_err(|_| error!(Memory, "too many arrays to allocate for"))?;
    memory::reserve(&mut distinct, arrays.len())?;
    memory::reserve(&mut layouts, arrays.len())?;
    for (at, tensor) in arrays.iter().enumerate() {
        parallel::check_interrupt()?;
        let name = format!("arrays[{at}]");
        let (array, kind) = id_array(&name, tensor)?;
        if *width.get_or_insert(kind) != kind {
            return Err(array.wrong_dtype("as wide as arrays[0]"));
        }
        let layout = torch::layout_of(tensor)?;
        let stride = if layout.len > 1 { layout.stride } else { 1 };
        if layout.len > 0 && seen.insert((layout.address, layout.len, stride)) {
            distinct.push(tensor.shallow_clone());
            layouts.push(Layout { stride, ..layout });
        }
    }
    let none = Tensor::f_zeros([0], (width.unwrap_or(Kind::Int64), Device::Cpu))?;
    if distinct.is_empty() {
        return Ok(none);
    }
    ensure!(
        !overlap(&mut layouts)?,
        "the arrays overlap in memory, so some ids would be renumbered twice"
    );

    let (unique, numbers, _) =
        unique_and_compact(&crate::primitives::ids::joined(&distinct)?, &none, &none)?;
    let mut done = 0;
    for mut array in distinct {
        let len = array.numel() as i64;
        array.f_copy_(&numbers.f_narrow(0, done, len)?)?;
        done += len;
    }
    Ok(unique)
}

/// Whether two elements lie at one address. The arrays are 1-D and not empty.
fn overlap(layouts: &mut [Layout]) -> Result<bool> {
    let step = |layout: &Layout| layout.stride * layout.item_size;
    if layouts.iter().any(|layout| layout.stride == 0) {
        return Ok(true);
    }
    layouts.sort_unstable_by_key(|layout| layout.address);
    if layouts
        .windows(2)
        .all(|pair| pair[0].address + (pair[0].len - 1) * step(&pair[0]) < pair[1].address)
    {
        return Ok(false);
    }
    // The ranges interleave, as the rows of a transposed matrix do, so compare every address.
    let mut addresses = Buffer::<i64>::new(layouts.iter().map(|layout| layout.len).sum())?;
    let mut rest = &mut addresses[..];
    for layout in &*layouts {
        parallel::check_interrupt()?;
        let own = (layout.address as i64..).step_by(step(layout));
        carve(&mut rest, layout.len).iter_mut().zip(own).for_each(|(out, address)| *out = address);
    }
    let addresses = addresses.into_tensor()?;
    let none = addresses.f_narrow(0, 0, 0)?;
    Ok(unique_and_compact(&addresses, &none, &none)?.0.numel() < addresses.numel())
}
