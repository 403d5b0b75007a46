//! The schemas that `graphbolt.pyg` adds to sampling.

use super::registry::Registry;

pub(super) fn register(_registry: &mut Registry) {}
