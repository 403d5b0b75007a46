//! The schemas of an epoch's order, shards and keys.

use super::registry::Registry;

pub(super) fn register(_registry: &mut Registry) {}
