//! Converts times to the int64 keys that kernels compare, and finds the range that each seed may
//! see.
//!
//! An integer time is its own key. A float's key is an integer that sorts as the float does. These
//! keys have nothing to do with the keys of random numbers.

use tch::{Kind, Tensor};

use crate::cpu::column::ordered_bits;
use crate::cpu::time::{Lookback, Window, real_of};
use crate::primitives::ids;
use crate::runtime::error::{Error, Result, error};
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{self, Array, is_floating};
use crate::runtime::torch::{self, Layout};
use crate::runtime::{id, parallel};

/// The dtype of a vector of times.
pub(crate) fn kind_of_times(name: &str, times: &Tensor) -> Result<Kind> {
    tensor::vector_len(name, times)?;
    match tensor::kind_of_code(tensor::dense_layout(name, times)?.dtype.into()) {
        Some(kind @ (Kind::Uint8 | Kind::Int8 | Kind::Int16 | Kind::Int | Kind::Int64)) => Ok(kind),
        Some(kind) if is_floating(kind) => Ok(kind),
        _ => Err(error!("{name} must hold floats, uint8 or signed integers to serve as times")),
    }
}

/// A check whose answer may still be on a GPU: a bool tensor, and the error to raise if it is true.
pub(crate) type DeferredCheck = (Tensor, Error);

pub(crate) fn settle((is_bad, error): &DeferredCheck) -> Result<()> {
    if is_bad.f_int64_value(&[])? == 0 { Ok(()) } else { Err(error.clone()) }
}

fn any_nan(name: &str, times: &Tensor) -> Result<DeferredCheck> {
    Ok((times.f_isnan()?.f_any()?, holds_nan(name)))
}

fn holds_nan(name: &str) -> Error {
    error!("{name} holds NaN, which is neither before nor after any time")
}

/// The dtype and the keys of a graph's times.
pub(crate) fn checked_keys(name: &str, times: &Tensor) -> Result<(Kind, Tensor)> {
    let kind = kind_of_times(name, times)?;
    // The greatest value is NaN if any is, and finding it takes no memory.
    if is_floating(kind) && times.numel() > 0 {
        settle(&any_nan(name, &times.f_detach()?.f_max()?)?)?;
    }
    Ok((kind, keys_of(times)?))
}

fn keys_of(times: &Tensor) -> Result<Tensor> {
    if !is_floating(times.f_kind()?) {
        return Ok(ids::converted(times, Kind::Int64)?.f_contiguous()?);
    }
    // Adding 0 turns -0 into 0.
    if let Layout { on_cpu: true, rank: 1, .. } = torch::layout_of(times)? {
        let array = Array::strided("times", times)?;
        let column = array.column()?;
        return id::tabulate(array.len(), |at| ordered_bits(column.real(at) + 0.0))?.into_tensor();
    }
    let bits = times.f_detach()?.f_to_kind(Kind::Double)?.f_add_scalar(0.0)?;
    let bits = bits.f_contiguous()?.f_view_dtype(Kind::Int64)?;
    let flip = bits.f_bitwise_right_shift_tensor_scalar(63)?.f_bitwise_and(i64::MAX)?;
    Ok(bits.f_bitwise_xor_tensor(&flip)?)
}

/// The binary digits of a floating dtype.
fn digits(kind: Kind) -> i32 {
    match kind {
        Kind::BFloat16 => 8,
        Kind::Half => 11,
        Kind::Float => 24,
        _ => 53,
    }
}

/// Checks for floats so large that they cannot tell neighbouring integers apart. Such a seed time
/// may be an edge's time rounded up, and the edge would then seem earlier than itself.
fn any_coarse(times: &Tensor, kind: Kind) -> Result<DeferredCheck> {
    let sizes = times.f_abs()?;
    let is_coarse =
        sizes.f_gt(2_f64.powi(digits(kind)))?.f_logical_and(&sizes.f_lt(i64::MAX as f64)?)?;
    let error = error!(
        "times is {}, which rounds the graph's integer times, so an event could see itself; give \
         them as integers",
        torch::dtype_name(tensor::code_of_kind(kind))?
    );
    Ok((is_coarse.f_any()?, error))
}

/// The least int64 that is not below each float.
fn ceiling(times: &Tensor) -> Result<Tensor> {
    let limit = (i64::MAX as f64).next_down();
    let cut = times.f_ceil()?.f_clamp(i64::MIN as f64, limit)?.f_to_kind(Kind::Int64)?;
    Ok(cut.f_masked_fill(&times.f_gt(limit)?, i64::MAX)?)
}

/// Converts `times` to keys that can be compared with those of times of dtype `kind`. Floats are
/// rounded up if `kind` is an integer dtype.
pub(crate) fn keys_among(kind: Kind, times: &Tensor) -> Result<Tensor> {
    match (is_floating(kind), is_floating(times.f_kind()?)) {
        (false, true) => ceiling(&times.f_detach()?.f_to_kind(Kind::Double)?),
        (true, false) => keys_of(&times.f_to_kind(Kind::Double)?),
        _ => keys_of(times),
    }
}

/// For each of `times`, the greatest key that is not later than it, for times of dtype `kind`.
pub(crate) fn known_by(kind: Kind, times: &Tensor) -> Result<Tensor> {
    let times = times.f_detach()?;
    if is_floating(kind) {
        // Round as the graph's times were rounded, so that an event is known at its own time.
        keys_of(&times.f_to_kind(kind)?)
    } else if is_floating(times.f_kind()?) {
        ceiling(&times.f_to_kind(Kind::Double)?.f_floor()?)
    } else {
        keys_of(&times)
    }
}

/// Whether the keys of times of these two dtypes compare as they are.
pub(crate) fn are_alike(one: Kind, other: Kind) -> bool {
    one == other || !(is_floating(one) || is_floating(other))
}

/// [`bounds`] for times that need no conversion. Torch's ops would take longer than a small call
/// does.
fn bounds_on_cpu(times: &Tensor, lookback: Lookback) -> Result<Tensor> {
    let array = Array::strided("times", times)?;
    let (times, mut bounds) = (array.column()?, Buffer::<i64>::new(2 * array.len())?);
    let pairs = bounds.as_chunks_mut().0;
    parallel::in_pieces(0..array.len(), |piece| {
        for at in piece {
            let key = match is_floating(lookback.kind) {
                true if times.real(at).is_nan() => return Err(holds_nan("times")),
                true => ordered_bits(times.real(at) + 0.0),
                false => times.floor(at),
            };
            pairs[at] = lookback.before(key);
        }
        Ok(())
    })?;
    bounds.into_shaped(Kind::Int64, &[array.len() as i64, 2])
}

/// For each of `times`, the range `[start, end)` of keys that it may see. The edges' times have the
/// dtype `of_edges`. The result is not valid until the `checks` have been settled.
pub(crate) fn bounds(
    of_edges: Kind,
    times: &Tensor,
    window: Option<Window>,
    checks: &mut Vec<DeferredCheck>,
) -> Result<Tensor> {
    let kind = kind_of_times("times", times)?;
    let has_floats = is_floating(kind);
    if are_alike(kind, of_edges) && torch::layout_of(times)?.on_cpu {
        return bounds_on_cpu(times, Lookback { kind, window });
    }
    let mut times = times.f_detach()?;
    if has_floats {
        checks.push(any_nan("times", &times)?);
    }
    let (start, end) = if is_floating(of_edges) {
        // Round as the edges' times were rounded, or an event could seem earlier than itself. For
        // the same reason, a time of lower precision is taken as the earliest that rounds to it.
        let mut end = times.f_to_kind(of_edges)?.f_to_kind(Kind::Double)?;
        let given = std::mem::replace(&mut times, end.shallow_clone());
        if has_floats && digits(kind) < digits(of_edges) {
            let below = given.f_nextafter(&given.f_full_like(f64::NEG_INFINITY)?)?;
            let [given, below] = [given, below].map(|it| it.f_to_kind(Kind::Double));
            end = given?.f_add(&below?)?.f_div_scalar(2.0)?;
        }
        let start =
            window.map(|window| keys_of(&times.f_sub_scalar(window.real())?.f_to_kind(of_edges)?));
        (start, keys_of(&end)?)
    } else if has_floats {
        let times = times.f_to_kind(Kind::Double)?;
        checks.push(any_coarse(&times, kind)?);
        (window.map(|window| ceiling(&times.f_sub_scalar(window.real())?)), ceiling(&times)?)
    } else {
        let times = keys_of(&times)?;
        let back = |times: &Tensor, by: i64| times.f_clamp_min(i64::MIN + by)?.f_sub_scalar(by);
        // Subtract in three steps, since a window can be longer than the greatest int64.
        let before = |window: u64| {
            let half = (window / 2) as i64;
            Ok(back(&back(&back(&times, half)?, half)?, (window % 2) as i64)?)
        };
        (window.map(|window| before(window.whole())), times.shallow_clone())
    };
    let start = start.unwrap_or_else(|| Ok(end.f_full_like(i64::MIN)?))?;
    Ok(Tensor::f_stack(&[start, end], 1)?)
}

/// The times of dtype `kind` that have these keys.
pub(crate) fn times_of(mut keys: Buffer<i64>, kind: Kind, shape: &[i64]) -> Result<Tensor> {
    if !is_floating(kind) {
        return ids::converted(&keys.into_shaped(Kind::Int64, shape)?, kind);
    }
    parallel::for_each(keys.chunks_mut(parallel::LIGHT_CHUNK), |keys| {
        keys.iter_mut().for_each(|key| *key = real_of(*key).to_bits() as i64);
        Ok(())
    })?;
    ids::converted(&keys.into_shaped(Kind::Double, shape)?, kind)
}
