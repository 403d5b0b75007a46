//! Lets a seed see the events at its own time, although the sampler takes only earlier ones.
//!
//! The sampler is asked at the next time that the dtype can hold. There is none after `i64::MAX` or
//! infinity, so if an event has that time, all times are replaced by their ranks.

use tch::{Kind, Tensor};

use crate::cpu::period::sort_by_time;
use crate::graph::indexes::time_keys::{checked_keys, known_by};
use crate::primitives::ids;
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::Ids;
use crate::runtime::tensor::{Array, is_floating};

/// Prepares all the time attributes of a graph for [`inclusive_bounds`].
///
/// Returns the columns to build the graph with, and their scale. The scale is float64 if any column
/// is floating, and otherwise int64. It is normally empty, and the columns are then the same times
/// in its dtype. If the greatest value of that dtype occurs, the scale has all the times in
/// ascending order, and the columns are positions in it.
///
/// ```
/// # let ids = |values: &[i64]| tch::Tensor::from_slice(values);
/// let (stored, scale) = graphbolt::inclusive_times(&[&ids(&[3, i64::MAX, 5])])?;
/// let bound = graphbolt::inclusive_bounds(&ids(&[5]), &scale)?;
/// assert_eq!(stored[0].lt_tensor(&bound).to_kind(tch::Kind::Int64), ids(&[1, 0, 1]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn inclusive_times(columns: &[&Tensor]) -> Result<(Vec<Tensor>, Tensor)> {
    let mut greatest = Tensor::f_from_slice(&[i64::MAX])?;
    for times in columns {
        if is_floating(checked("times", times)?) {
            greatest = Tensor::f_from_slice(&[f64::INFINITY])?;
        }
    }
    let (kind, mut wide, mut needs_ranks) = (greatest.f_kind()?, Vec::new(), false);
    for times in columns {
        let times = ids::converted(&times.f_detach()?, kind)?.f_contiguous()?;
        needs_ranks |= times.numel() > 0 && times.f_max()?.f_view([1])?.f_equal(&greatest)?;
        wide.push(times);
    }
    if !needs_ranks {
        return Ok((wide, greatest.f_narrow(0, 0, 0)?));
    }
    let mut scale = ids::joined(&wide)?;
    let keys = known_by(kind, &scale)?;
    let keys = Array::vector("times", &keys)?;
    if let Some((order, _)) =
        sort_by_time::<i64>(Ids::I64(&[0, keys.len() as i64]), keys.ids_as()?)?
    {
        scale = index_select(&scale, &order.into_tensor()?)?;
    }
    let ranks = wide.iter().map(|times| search(&scale, times, "left"));
    Ok((ranks.collect::<Result<_>>()?, scale))
}

/// The times to sample at, so that each seed sees the events up to and including its time.
/// `scale` comes from [`inclusive_times`].
pub fn inclusive_bounds(times: &Tensor, scale: &Tensor) -> Result<Tensor> {
    checked("times", times)?;
    let kind = Array::vector("scale", scale)?.kind();
    ensure!(matches!(kind, Some(Kind::Int64 | Kind::Double)), "scale must be int64 or float64");
    let times = match kind {
        Some(Kind::Int64) => known_by(Kind::Int64, times)?,
        _ => ids::converted(&times.f_detach()?, Kind::Double)?,
    };
    match kind {
        _ if scale.numel() > 0 => search(scale, &times, "right"),
        Some(Kind::Int64) => ids::shifted(&times.f_minimum(&ids::scalar(i64::MAX - 1)?)?, 1),
        _ => Ok(times.f_nextafter(&Tensor::f_from_slice(&[f64::INFINITY])?)?),
    }
}

/// The dtype of a vector of times, which must be on the CPU and hold no NaN.
pub(super) fn checked(name: &str, times: &Tensor) -> Result<Kind> {
    Array::strided(name, times)?;
    Ok(checked_keys(name, times)?.0)
}

fn search(scale: &Tensor, times: &Tensor, side: &str) -> Result<Tensor> {
    Ok(times.f_contiguous()?.f_searchsorted(scale, false, side == "right", side, None::<Tensor>)?)
}
