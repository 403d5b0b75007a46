//! Chooses each random call's key: from its own seed, from [`set_seed`], or from torch's generator.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwapOption;

use super::rng::Key;
use super::torch;

/// The sequence of keys that [`set_seed`] starts. It has no lock that a fork could leave held.
struct Stream {
    process: u32,
    root: Key,
    used: AtomicU64,
}

static STREAM: ArcSwapOption<Stream> = ArcSwapOption::const_empty();

/// Starts the library's own stream of keys: the same seed and calls then give the same results.
///
/// Until this is called, and in a forked child, a random call that has no seed of its own takes
/// its key from torch's default CPU generator. This function leaves that generator alone.
pub fn set_seed(seed: u64) {
    let stream = Stream { process: torch::process_id(), root: Key::new(seed), used: 0.into() };
    STREAM.store(Some(Arc::new(stream)));
}

/// The key of one call.
///
/// Hop `h` of a call with `seed` uses `key.child(h)`, which is also the key of the `h`th call
/// after `set_seed(seed)`. That lets the plain ops replay a multi-hop sample exactly.
pub(crate) fn next_key(seed: Option<u64>) -> Key {
    if let Some(seed) = seed {
        return Key::new(seed);
    }
    match &*STREAM.load() {
        Some(stream) if stream.process == torch::process_id() => {
            stream.root.child(stream.used.fetch_add(1, Ordering::Relaxed))
        }
        _ => Key::new(torch::draw_from_default_generator()),
    }
}
