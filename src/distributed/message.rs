//! Messages that are lists of integers, and attributes as such lists.
//!
//! A list starts with a word that has its length, above one bit that says whether its values take
//! 8 bytes or 4. They take 4 whenever all of them fit.

use tch::{Kind, Tensor};

use super::exchange::{Inbox, Link, Reader, room};
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{self, Id, Ids, with_ids};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::parallel;
use crate::runtime::tensor::{Array, is_floating};

#[derive(Default)]
pub(super) struct Message(Vec<i64>);

impl Message {
    pub(super) fn number(&mut self, number: usize) -> Result<()> {
        memory::push(&mut self.0, number as i64)
    }

    pub(super) fn list(&mut self, ids: Ids<'_>) -> Result<()> {
        let fits = |(low, high)| i32::try_from(low).and(i32::try_from(high)).is_ok();
        let is_narrow = !matches!(ids, Ids::I64(ids) if !id::bounds(ids).is_none_or(fits));
        self.number(ids.len() << 1 | usize::from(!is_narrow))?;
        let start = self.0.len();
        memory::resize(&mut self.0, start + room(ids.len(), if is_narrow { 4 } else { 8 }) / 8, 0)?;
        let out = &mut self.0[start..];
        match ids {
            Ids::I64(ids) if !is_narrow => parallel::copy(ids, out),
            ids => {
                let out = bytemuck::cast_slice_mut::<_, i32>(out).iter_mut();
                with_ids!(|ids| out.zip(ids).for_each(|(out, id)| *out = id.wide() as i32));
                Ok(())
            }
        }
    }

    /// Lists the value at each of `places`.
    pub(super) fn picked(
        &mut self,
        places: &[i64],
        value: impl Fn(usize) -> i64 + Sync,
    ) -> Result<()> {
        self.list(Ids::I64(&id::tabulate(places.len(), |at| value(places[at].index()))?))
    }
}

impl<'a> Reader<'a> {
    pub(super) fn list(&mut self) -> Result<Ids<'a>> {
        let head = self.number()?;
        Ok(if head & 1 == 0 {
            Ids::I32(self.take(head >> 1)?)
        } else {
            Ids::I64(self.take(head >> 1)?)
        })
    }

    /// A list that has to have `len` values.
    pub(super) fn list_of(&mut self, len: usize) -> Result<Ids<'a>> {
        let list = self.list()?;
        ensure!(list.len() == len, "a message from another rank does not add up");
        Ok(list)
    }
}

impl Link<'_> {
    /// One round, in which `write` fills the message to each part in turn.
    pub(super) fn trade(
        &self,
        mut write: impl FnMut(usize, &mut Message) -> Result<()>,
    ) -> Result<Inbox> {
        let mut messages = Vec::from_iter((0..self.part.count).map(|_| Message::default()));
        messages.iter_mut().enumerate().try_for_each(|(part, message)| write(part, message))?;
        let mut outbox = self.outbox(|part| 8 * messages[part].0.len())?;
        outbox.writers().zip(messages).for_each(|(mut writer, message)| writer.put(&message.0));
        self.round(outbox)
    }

    /// One round of requests and one of replies. `serve` answers one part's request.
    pub(super) fn ask(
        &self,
        write: impl FnMut(usize, &mut Message) -> Result<()>,
        mut serve: impl FnMut(&mut Reader<'_>, &mut Message) -> Result<()>,
    ) -> Result<Inbox> {
        let requests = self.trade(write)?;
        requests.read(|mut readers| self.trade(|part, reply| serve(&mut readers[part], reply)))
    }

    /// Combines all the parts' `values`, place by place, in one round.
    pub(super) fn reduce(&self, values: &[i64], combine: fn(i64, i64) -> i64) -> Result<Vec<i64>> {
        self.trade(|_, message| message.list(Ids::I64(values)))?.read(|readers| {
            let lists = readers.into_iter().map(|mut reader| reader.list_of(values.len()));
            let lists = lists.collect::<Result<Vec<_>>>()?;
            let of_all = |at| lists.iter().map(|list| list.get(at)).reduce(combine).unwrap_or(0);
            Ok((0..values.len()).map(of_all).collect())
        })
    }

    /// Whether the flag is set on any part.
    pub(super) fn any(&self, flag: bool) -> Result<bool> {
        Ok(self.reduce(&[flag.into()], i64::max)?[0] != 0)
    }
}

/// An attribute with one value for each row, each as a word: an integer, or the bits of a float64.
pub(super) struct Words<'a> {
    array: Array<'a>,
    pub(super) kind: Kind,
}

impl<'a> Words<'a> {
    pub(super) fn new(name: &'a str, values: &'a Tensor) -> Result<Self> {
        let array = Array::strided(name, values)?;
        let kind = array.kind().ok_or_else(|| array.wrong_dtype("bool, integer or floating"))?;
        Ok(Self { array, kind })
    }

    pub(super) fn reader(&self) -> Result<impl Fn(usize) -> i64 + Sync + '_> {
        let (column, is_real) = (self.array.column()?, is_floating(self.kind));
        Ok(move |at| if is_real { column.real(at).to_bits() as i64 } else { column.floor(at) })
    }

    /// The attribute of dtype `kind` that has these words.
    pub(super) fn restore(words: Buffer<i64>, kind: Kind) -> Result<Tensor> {
        let (wide, len) = (if is_floating(kind) { Kind::Double } else { Kind::Int64 }, words.len());
        ids::converted(&words.into_shaped(wide, &[len as i64])?, kind)
    }
}
