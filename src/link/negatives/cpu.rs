//! Negatives on the CPU, through `cpu/corrupt.rs`.

use super::{Draw, RuledOut};
use crate::cpu::corrupt::{Corruption, Known, Linked};
use crate::runtime::error::Result;
use crate::runtime::tensor::{Array, TensorId};
use tch::Tensor;

/// The arrays of a [`Known`].
type KnownArrays<'a> = Option<[Array<'a>; 2]>;

fn arrays<'a>(keys: Option<(&'a Tensor, &'a Tensor)>) -> Result<KnownArrays<'a>> {
    keys.map(|(times, by)| Ok([Array::vector("time", times)?, Array::vector("times", by)?]))
        .transpose()
}

fn slices<'a>(arrays: &'a KnownArrays<'_>) -> Result<Option<Known<'a>>> {
    let known =
        |[times, by]: &'a [Array<'_>; 2]| Ok(Known { times: times.ids_as()?, by: by.ids_as()? });
    arrays.as_ref().map(known).transpose()
}

impl Draw<'_> {
    pub(crate) fn on_cpu<I: TensorId>(&self) -> Result<Tensor> {
        let mut views = [None, None, None];
        for (view, list) in views.iter_mut().zip(&self.ruled_out) {
            let Some(RuledOut { edges, dated }) = list else { continue };
            let sorted = dated.as_ref().map_or(*edges, |(timeline, _)| timeline.relation(edges));
            let keys = dated.as_ref().map(|(timeline, by)| (&*timeline.keys, by));
            *view = Some((sorted.view(None)?, arrays(keys)?));
        }
        let mut linked = [None; 3];
        for (linked, view) in linked.iter_mut().zip(&views) {
            let Some((view, known)) = view else { continue };
            let (indptr, indices) = (view.indptr.ids()?, view.indices.ids()?);
            *linked = Some(Linked { indptr, indices, known: slices(known)? });
        }
        let existing = arrays(self.existing.as_ref().map(|(nodes, by)| (&*nodes.keys, by)))?;
        let order = self.existing.as_ref().and_then(|(nodes, _)| nodes.order.as_ref());
        let order = order.map(|order| Array::vector("order", order)).transpose()?;
        let corruption = Corruption {
            linked: &linked[..2].iter().flatten().copied().collect::<Vec<_>>(),
            held_out: linked[2],
            existing: slices(&existing)?,
            order: order.as_ref().map(Array::ids_as).transpose()?,
            num_destinations: self.edges.num_destinations,
            exclude_loops: self.edges.source == self.edges.destination,
            key: self.key,
        };
        let src = Array::vector("src", &self.targets.src)?;
        let dst = Array::vector("dst", &self.targets.dst)?;
        corruption.draw::<I>(src.ids_as()?, dst.ids_as()?, self.count)?.into_tensor()
    }
}
