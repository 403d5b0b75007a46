//! Pinned host memory, which kernels read directly.
//!
//! Torch pins a tensor by copying it to a block whose size is a power of two. A graph's large tensors
//! are registered with the driver where they are instead.

use tch::Tensor;

use super::driver::Device;
use crate::runtime::error::Result;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{Array, dense_layout};
use crate::runtime::{parallel, torch};

/// A smaller tensor is copied, which wastes little and leaves the original as it was.
const IN_PLACE_FROM: usize = 16 << 20;

/// The tensor in pinned memory. A large one is the same tensor, if torch owns its memory.
pub(crate) fn pinned(tensor: &Tensor) -> Result<Tensor> {
    let layout = dense_layout("a tensor", tensor)?;
    let bytes = layout.len * layout.item_size;
    if !layout.on_cpu
        || bytes < IN_PLACE_FROM
        || tensor.requires_grad()
        || torch::is_reachable(tensor)?
    {
        return pinned_by_torch(tensor);
    }
    // This starts torch's own use of the GPU, or gives its error if there is none.
    drop(torch::pinned(&torch::empty_beside(tensor, 1, tch::Kind::Uint8)?)?);
    // Registering a file's pages would copy each for writing, and a view may be of far more memory.
    let is_own = !layout.is_borrowed
        && torch::mapped_from(tensor, &layout).is_none()
        && torch::storage_span(tensor).1 <= 2 * bytes;
    let tensor = if is_own { tensor.shallow_clone() } else { copied(tensor)? };
    match Device::get(torch::current_accelerator()?)?.register(torch::storage_span(&tensor)) {
        Ok(registration) => {
            torch::unregister_when_freed(&tensor, Box::new(registration)).map(|()| tensor)
        }
        // The driver refuses memory that overlaps what is registered already.
        Err(_) => pinned_by_torch(&tensor),
    }
}

/// A copy is marked as registered too, for [`is_pinned`].
fn pinned_by_torch(tensor: &Tensor) -> Result<Tensor> {
    let pinned = torch::pinned(tensor)?;
    if torch::layout_of(&pinned)?.address != torch::layout_of(tensor)?.address && pinned.numel() > 0
    {
        torch::unregister_when_freed(&pinned, Box::new(()))?;
    }
    Ok(pinned)
}

fn copied(tensor: &Tensor) -> Result<Tensor> {
    torch::verify(tensor)?;
    let array = Array::new("a tensor", tensor)?;
    Buffer::copy_of(array.bytes())?.into_tensor_of(array.dtype(), &tensor.size())
}

/// As [`torch::is_reachable`], for a call that may never use a GPU. A forked child cannot ask the
/// driver if its parent has used one, so there only what [`pinned`] has registered counts.
pub(crate) fn is_pinned(tensor: &Tensor) -> Result<bool> {
    if !parallel::is_forked() {
        return torch::is_reachable(tensor);
    }
    let layout = torch::layout_of(tensor)?;
    Ok(layout.on_cpu && (layout.len == 0 || torch::is_registered(tensor)?))
}
