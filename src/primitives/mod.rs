//! Operations on tensors of ids that take no graph. Each checks its arguments and picks the device.

pub(crate) mod compact;
pub(crate) mod draw;
pub(crate) mod ids;
pub(crate) mod membership;
pub(crate) mod permutation;
pub(crate) mod select;
pub(crate) mod weights;
