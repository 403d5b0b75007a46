//! Messages between the parts, over an all-to-all that the caller provides.
//!
//! A call is a series of rounds. Each round is two all-to-alls: first headers of a fixed size, and
//! then the bytes that the headers announce. A part that fails reports it in its next header,
//! whichever round the others are in, so that all parts leave the call together. Every call ends
//! with an empty round, which carries any late failure.
//!
//! If some part is near its memory limit, a third all-to-all between the two checks that every part
//! has room for its bytes.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, PoisonError};

use bytemuck::Pod;
use tch::{Kind, Tensor};

use super::Part;
use crate::runtime::error::{Error, ErrorKind, Result, ensure, error};
use crate::runtime::memory::{self, Buffer, PLENTY};
use crate::runtime::parallel::{self, carve};
use crate::runtime::tensor::Array;

/// An all-to-all among the processes of the parts, such as `torch.distributed.all_to_all_single`.
pub trait Exchange {
    /// Sends the first `sent[0]` of `bytes` to part 0, the next `sent[1]` to part 1, and so on.
    /// Returns the bytes received, `received[i]` of them from part `i`, in order of part. Both
    /// tensors are uint8 vectors on the CPU. Nothing is sent to our own part.
    fn all_to_all(&self, bytes: &Tensor, sent: &[i64], received: &[i64]) -> Result<Tensor>;
}

impl<F: Fn(&Tensor, &[i64], &[i64]) -> Result<Tensor>> Exchange for F {
    fn all_to_all(&self, bytes: &Tensor, sent: &[i64], received: &[i64]) -> Result<Tensor> {
        self(bytes, sent, received)
    }
}

/// `[state, bytes, call, run, sender]`.
type Header = [i64; 5];
const FINE: i64 = 0;
const FAILED: i64 = 1;
const FAILED_ON_INDEX: i64 = 2;
/// Fine, but with less than `PLENTY` bytes left under its limit on memory.
const SHORT_OF_MEMORY: i64 = 3;

/// One call's use of the exchange.
pub(super) struct Link<'a> {
    pub(super) part: &'a Part,
    exchange: &'a dyn Exchange,
    /// A hash of the call's name and options, on which all parts must agree.
    call: i64,
    /// Whether a failure needs no report, because the others already know of it or cannot be
    /// reached.
    is_over: Cell<bool>,
}

/// A message for each part: the others' in order, and then our own, which stays here.
pub(super) struct Outbox {
    bytes: Buffer<u8>,
    lens: Vec<usize>,
    own: usize,
}

/// An [`Outbox`] as tensors, so that sending it allocates nothing more.
struct Sealed {
    /// To the others, and to ourselves.
    bytes: [Tensor; 2],
    lens: Vec<usize>,
}

pub(super) struct Inbox {
    /// From the others, and from ourselves.
    bytes: [Tensor; 2],
    lens: Vec<usize>,
    own: usize,
}

/// The bytes that `count` values of `size` bytes take in a message, padded to a multiple of 8.
pub(super) fn room(count: usize, size: usize) -> usize {
    count.saturating_mul(size).saturating_add(7) & !7
}

impl Part {
    /// Runs this part's side of a collective call. If `work` fails, the call fails on every part.
    pub(super) fn collectively<T>(
        &self,
        exchange: &dyn Exchange,
        call: impl std::fmt::Debug,
        work: impl FnOnce(&Link<'_>) -> Result<T>,
    ) -> Result<T> {
        use sha2::{Digest, Sha256};

        let call = bytemuck::pod_read_unaligned(&Sha256::digest(format!("{call:?}"))[..8]);
        let link = Link { part: self, exchange, call, is_over: Cell::new(false) };
        let result = work(&link).and_then(|value| link.round(link.outbox(|_| 0)?).map(|_| value));
        if let (Err(error), false) = (&result, link.is_over.get()) {
            let text = error.to_string();
            let mut outbox = link.outbox(|_| room(text.len(), 1))?;
            outbox.writers().for_each(|mut writer| writer.put(text.as_bytes()));
            let state = if error.kind() == ErrorKind::Index { FAILED_ON_INDEX } else { FAILED };
            // Ignore any error from sending, since our own is more useful.
            drop(link.send(state, outbox));
        }
        result
    }

    /// Joins a call that this part cannot make, only to make the other parts fail with `message`.
    pub fn abort(&self, exchange: &dyn Exchange, message: &str) {
        drop(self.collectively(exchange, (), |_| Err::<(), _>(error!("{message}"))));
    }
}

impl Link<'_> {
    /// Room for `len(part)` bytes to each part.
    pub(super) fn outbox(&self, len: impl Fn(usize) -> usize) -> Result<Outbox> {
        let lens: Vec<_> = (0..self.part.count).map(len).collect();
        let bytes = Buffer::new(lens.iter().fold(0, |sum, len| len.saturating_add(sum)))?;
        Ok(Outbox { bytes, lens, own: self.part.index })
    }

    /// The index of this name, which all parts build together when a call first needs it.
    pub(super) fn once<T: Any + Send + Sync>(
        &self,
        name: impl std::fmt::Debug,
        build: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let indexes = || self.part.indexes.lock().unwrap_or_else(PoisonError::into_inner);
        let name = format!("{name:?}");
        if let Some(known) = indexes().get(&name).and_then(|it| Arc::clone(it).downcast().ok()) {
            return Ok(known);
        }
        let built = Arc::new(build()?);
        // No part may keep what another has failed to build, or their next calls would differ.
        self.round(self.outbox(|_| 0)?)?;
        indexes().insert(name, built.clone());
        Ok(built)
    }

    pub(super) fn round(&self, outbox: Outbox) -> Result<Inbox> {
        parallel::check_interrupt()?;
        self.send(if memory::has_room(PLENTY) { FINE } else { SHORT_OF_MEMORY }, outbox)
    }

    fn send(&self, state: i64, outbox: Outbox) -> Result<Inbox> {
        let Part { index, count, run, .. } = *self.part;
        let mut headers = self.outbox(|_| size_of::<Header>())?;
        for (mut writer, &len) in headers.writers().zip(&outbox.lens) {
            writer.put(&[state, len as i64, self.call, run, index as i64]);
        }
        let (headers, outbox) = (headers.seal()?, outbox.seal()?);
        self.is_over.set(true);
        let headers = self.swap(headers, vec![size_of::<Header>(); count])?;
        let read = |readers: Vec<Reader<'_>>| -> Result<Vec<Header>> {
            readers.into_iter().map(|mut reader| Ok(reader.take::<Header>(1)?[0])).collect()
        };
        let headers = headers.read(read)?;
        // Every part sees the same headers, so either all go on to exchange the bytes or none does.
        for (part, header) in headers.iter().enumerate() {
            ensure!(header[3] == headers[0][3], "parts 0 and {part} are from different partitions");
            ensure!(header[4] == part as i64, "rank {part} has part {}, not its own", header[4]);
        }
        let failed =
            headers.iter().position(|header| ![FINE, SHORT_OF_MEMORY].contains(&header[0]));
        if let Some(part) = headers.iter().position(|it| failed.is_none() && it[2] != headers[0][2])
        {
            return Err(error!(
                "ranks 0 and {part} are in different calls: all must make the same ones in the \
                 same order, with the same fanouts, options and names"
            ));
        }
        let lens: Vec<_> = headers.iter().map(|header| header[1] as usize).collect();
        if failed.is_none() && headers.iter().any(|header| header[0] == SHORT_OF_MEMORY) {
            self.ensure_all_have_room(&lens)?;
        }
        let inbox = self.swap(outbox, lens)?;
        if let Some(part) = failed {
            let text =
                inbox.read(|readers| Ok(String::from_utf8_lossy(readers[part].0).into_owned()))?;
            let kind = if headers[part][0] == FAILED_ON_INDEX {
                ErrorKind::Index
            } else {
                ErrorKind::Invalid
            };
            return Err(Error::new(kind, format!("rank {part}: {}", text.trim_end_matches('\0'))));
        }
        self.is_over.set(false);
        Ok(inbox)
    }

    /// Checks that every part has room to receive, since one that had not would leave the rest
    /// waiting.
    fn ensure_all_have_room(&self, lens: &[usize]) -> Result<()> {
        let Part { index, count, .. } = *self.part;
        let others = lens.iter().enumerate().filter(|&(part, _)| part != index);
        let bytes = others.fold(0, |sum, (_, len)| len.saturating_add(sum));
        let refused = if memory::has_room(bytes) { 0 } else { bytes.max(1) };
        let told = Tensor::f_from_slice(&vec![refused as i64; count])?.f_view_dtype(Kind::Uint8)?;
        let sealed = Sealed::of(&told, vec![8; count], index)?;
        self.swap(sealed, vec![8; count])?.read(|readers| {
            readers.into_iter().enumerate().try_for_each(|(part, mut reader)| {
                let refused = reader.number()?;
                ensure!(
                    refused == 0,
                    Memory,
                    "rank {part}: cannot allocate {refused} bytes to receive"
                );
                Ok(())
            })
        })
    }

    fn swap(
        &self,
        Sealed { bytes: [theirs, ours], lens: sent }: Sealed,
        lens: Vec<usize>,
    ) -> Result<Inbox> {
        let own = self.part.index;
        let counts = |lens: &[usize]| -> Vec<i64> {
            lens.iter()
                .enumerate()
                .map(|(part, &len)| if part == own { 0 } else { len as i64 })
                .collect()
        };
        let theirs = match sent.len() {
            1 => theirs,
            _ => self.exchange.all_to_all(&theirs, &counts(&sent), &counts(&lens))?,
        };
        // After a long wait for the others, let a short call finish before it is interrupted, so
        // that their calls succeed.
        parallel::postpone_interrupt();
        Ok(Inbox { bytes: [theirs, ours], lens, own })
    }
}

impl Sealed {
    fn of(bytes: &Tensor, lens: Vec<usize>, own: usize) -> Result<Self> {
        let (total, kept) = (bytes.numel() as i64, lens[own] as i64);
        let bytes = [bytes.f_narrow(0, 0, total - kept)?, bytes.f_narrow(0, total - kept, kept)?];
        Ok(Self { bytes, lens })
    }
}

impl Outbox {
    fn seal(self) -> Result<Sealed> {
        let len = self.bytes.len() as i64;
        Sealed::of(&self.bytes.into_shaped(Kind::Uint8, &[len])?, self.lens, self.own)
    }

    /// A writer for each part's message, in order of part.
    pub(super) fn writers(&mut self) -> impl Iterator<Item = Writer<'_>> {
        let (own, others) = (self.own, self.bytes.len() - self.lens[self.own]);
        let (mut theirs, mut ours) = self.bytes.split_at_mut(others);
        let carve = move |(part, &len)| {
            Writer(carve(if part == own { &mut ours } else { &mut theirs }, len))
        };
        self.lens.iter().enumerate().map(carve)
    }
}

impl Inbox {
    /// Calls `read` with a reader for each part's message, in order of part.
    pub(super) fn read<T>(&self, read: impl FnOnce(Vec<Reader<'_>>) -> Result<T>) -> Result<T> {
        let [theirs, ours] = self.bytes.each_ref().map(|bytes| Array::vector("a message", bytes));
        let (theirs, ours) = (theirs?, ours?);
        let mut sources = [Reader(theirs.bytes()), Reader(ours.bytes())];
        let reader = |(part, &len)| sources[usize::from(part == self.own)].take(len).map(Reader);
        read(self.lens.iter().enumerate().map(reader).collect::<Result<_>>()?)
    }
}

pub(super) struct Writer<'a>(&'a mut [u8]);

impl<'a> Writer<'a> {
    /// The next `count` values, to be filled in.
    pub(super) fn reserve<T: Pod>(&mut self, count: usize) -> &'a mut [T] {
        let (values, padding) =
            carve(&mut self.0, room(count, size_of::<T>())).split_at_mut(count * size_of::<T>());
        padding.fill(0);
        bytemuck::cast_slice_mut(values)
    }

    pub(super) fn put<T: Pod>(&mut self, values: &[T]) {
        self.reserve(values.len()).copy_from_slice(values);
    }
}

pub(super) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn take<T: Pod>(&mut self, count: usize) -> Result<&'a [T]> {
        let damaged = || error!("a message from another rank is cut short or damaged");
        let (values, rest) =
            self.0.split_at_checked(room(count, size_of::<T>())).ok_or_else(damaged)?;
        self.0 = rest;
        bytemuck::try_cast_slice(&values[..count * size_of::<T>()]).map_err(|_| damaged())
    }

    pub(super) fn number(&mut self) -> Result<usize> {
        Ok(self.take::<u64>(1)?[0] as usize)
    }
}
