//! Link batches of a fixed shape, as PyG has them.
//!
//! They differ from those of [`Graph::links`](crate::Graph::links) in three ways: every negative
//! that is asked for is drawn, the targets are not hidden, and a seed sees the events at its own
//! time.

mod draw;
mod gaps;
mod inclusive;
mod known;
mod negatives;
mod seeds;
mod weights;

pub use inclusive::{inclusive_bounds, inclusive_times};
pub use negatives::FixedNegatives;
pub use seeds::FixedLinks;
