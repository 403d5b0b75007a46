//! Arithmetic on the keys of times. An integer is its own key, and a float's key is an integer that
//! sorts as the float does.

use half::{bf16, f16};
use tch::Kind;

use super::column::ordered_bits;
use super::runs::Bounds;

/// A length of time. Integers are kept as such, since a float cannot hold years of nanoseconds
/// exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Window {
    Whole(u64),
    Real(f64),
}

impl Window {
    pub(crate) fn real(self) -> f64 {
        match self {
            Self::Whole(length) => length as f64,
            Self::Real(length) => length,
        }
    }

    pub(crate) fn whole(self) -> u64 {
        match self {
            Self::Whole(length) => length,
            Self::Real(length) => length as u64,
        }
    }
}

/// What is seen from a time of the dtype `kind`.
#[derive(Clone, Copy)]
pub(crate) struct Lookback {
    pub(crate) kind: Kind,
    pub(crate) window: Option<Window>,
}

/// The float that has this key.
pub(crate) fn real_of(key: i64) -> f64 {
    f64::from_bits((key ^ ((key >> 63) & i64::MAX)) as u64)
}

impl Lookback {
    /// The bounds of the time that has this key. A window's start is rounded as the times were.
    #[inline(always)]
    pub(crate) fn before(self, key: i64) -> Bounds {
        let Some(window) = self.window else { return [i64::MIN, key] };
        let start = real_of(key) - window.real();
        let start = match self.kind {
            Kind::Double => start,
            Kind::Float => f64::from(start as f32),
            Kind::Half => f16::from_f64(start).into(),
            Kind::BFloat16 => bf16::from_f64(start).into(),
            _ => return [key.saturating_sub_unsigned(window.whole()), key],
        };
        [ordered_bits(start + 0.0), key] // Adding 0 turns -0 into 0.
    }
}
