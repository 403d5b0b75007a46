//! The streams on which a loader's workers use a GPU, so that their kernels and copies overlap the
//! model's.
//!
//! They start behind what the caller has queued when the epoch begins. A batch ends with an event
//! on each, and the caller's stream is put behind those when the batch is handed over.

use crate::runtime::error::Result;
use crate::runtime::tensor::Shared;
use crate::runtime::torch::{self, Event};

/// For each GPU: a tensor on it, the workers' stream, and where the caller's stood at the start.
pub(super) struct Streams(Vec<(Shared, i64, Event)>);

impl Streams {
    pub(super) fn new(gpus: Vec<Shared>) -> Result<Self> {
        let each = gpus.into_iter().map(|like| {
            let (stream, start) = (torch::new_stream(&like)?, Event::record(&like)?);
            Ok((like, stream, start))
        });
        each.collect::<Result<_>>().map(Self)
    }

    /// Runs a worker's job on these streams. That sets the thread's device too, which would
    /// otherwise be the first GPU.
    pub(super) fn run<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Event>)> {
        for (like, stream, start) in &self.0 {
            torch::set_stream(like, *stream)?;
            start.wait(like)?;
        }
        let made = job()?;
        Ok((made, self.0.iter().map(|it| Event::record(&it.0)).collect::<Result<_>>()?))
    }

    /// Puts the caller's streams behind a job's `events`.
    pub(super) fn wait(&self, events: &[Event]) -> Result<()> {
        self.0.iter().zip(events).try_for_each(|((like, ..), event)| event.wait(like))
    }
}
