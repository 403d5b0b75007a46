//! Whether ids are in a set.

use super::compact::{survey, widen};
use crate::cuda::Gpu;
use crate::cuda::relabel::Numbered;
use crate::runtime::error::Result;
use crate::runtime::tensor::Array;
use tch::{Kind, Tensor};

/// Whether each of `elements` occurs in `test_elements`. Both are 1-D, of one integer dtype.
///
/// ```
/// # use tch::Tensor;
/// let found = graphbolt::isin(&Tensor::from_slice(&[1, 2, 3]), &Tensor::from_slice(&[3, 1]))?;
/// assert_eq!(found, Tensor::from_slice(&[true, false, true]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn isin(elements: &Tensor, test_elements: &Tensor) -> Result<Tensor> {
    use crate::cpu::isin::isin as kernel;

    let (kind, is_for_gpu) = survey(&[("elements", elements), ("test_elements", test_elements)])?;
    if !matches!(kind, Kind::Int | Kind::Int64) {
        return isin(&widen(elements)?, &widen(test_elements)?);
    }
    if is_for_gpu {
        let members = Numbered::new(test_elements.shallow_clone());
        return Gpu::run_valid(("elements", elements), &[], |gpu| {
            members.look_up(gpu, elements, Kind::Bool, false)
        });
    }
    let (values, members) =
        (Array::vector("elements", elements)?, Array::vector("test_elements", test_elements)?);
    let found = match kind {
        Kind::Int => kernel::<i32>(values.ids_as()?, members.ids_as()?)?,
        _ => kernel::<i64>(values.ids_as()?, members.ids_as()?)?,
    };
    found.into_shaped(Kind::Bool, &[values.len() as i64])
}
