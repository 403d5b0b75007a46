//! Negatives on the CPU, through `cpu/corrupt.rs`.
//!
//! A tensor becomes a slice in two steps: an `Array` keeps it readable, and the slice borrows that.

use std::sync::Arc;

use tch::Tensor;

use super::host::RuleParts;
use super::{Draw, Existing, RuledOut};
use crate::cpu::corrupt::{Candidates, Corruption, Known, Linked};
use crate::cpu::hub_sources::HubSources;
use crate::graph::indexes::view::View;
use crate::runtime::error::Result;
use crate::runtime::tensor::{Array, TensorId};

pub(in crate::link) struct KnownArrays<'a>(Option<[Array<'a>; 2]>);

impl<'a> KnownArrays<'a> {
    pub(in crate::link) fn new(keys: Option<(&'a Tensor, &'a Tensor)>) -> Result<Self> {
        let Some((times, by)) = keys else { return Ok(Self(None)) };
        Ok(Self(Some([Array::vector("time", times)?, Array::vector("times", by)?])))
    }

    pub(in crate::link) fn slices(&self) -> Result<Option<Known<'_>>> {
        let Some([times, by]) = &self.0 else { return Ok(None) };
        Ok(Some(Known { times: times.ids_as()?, by: by.ids_as()? }))
    }
}

pub(in crate::link) struct LinkedArrays<'a>(View<'a>, Option<Arc<HubSources>>, KnownArrays<'a>);

impl RuledOut<'_> {
    pub(in crate::link) fn arrays(&self) -> Result<LinkedArrays<'_>> {
        let dated = self.dated.as_ref();
        let sorted = dated.map_or(Ok(None), |(timeline, _)| timeline.sorted(self.edges, None))?;
        let sorted = self.sorted.get_or_init(|| sorted).as_deref().unwrap_or(self.edges);
        let keys = dated.map(|(timeline, by)| (&*timeline.keys, by));
        let view = sorted.view(None)?;
        let hubs = view.hub_sources()?;
        Ok(LinkedArrays(view, hubs, KnownArrays::new(keys)?))
    }
}

impl LinkedArrays<'_> {
    pub(in crate::link) fn slices(&self) -> Result<Linked<'_>> {
        let Self(view, hubs, known) = self;
        let (indptr, indices) = (view.indptr.ids()?, view.indices.ids()?);
        Ok(Linked { indptr, indices, hubs: hubs.as_deref(), known: known.slices()? })
    }
}

pub(in crate::link) struct CandidateArrays<'a> {
    count: usize,
    known: KnownArrays<'a>,
    order: Option<Array<'a>>,
}

impl Existing {
    pub(in crate::link) fn arrays(&self) -> Result<CandidateArrays<'_>> {
        let dated = self.dated.as_ref();
        let order = dated.and_then(|(nodes, _)| nodes.order.as_ref());
        Ok(CandidateArrays {
            count: self.count,
            known: KnownArrays::new(dated.map(|(nodes, by)| (&*nodes.keys, by)))?,
            order: order.map(|order| Array::vector("order", order)).transpose()?,
        })
    }
}

impl CandidateArrays<'_> {
    pub(in crate::link) fn slices(&self) -> Result<Candidates<'_>> {
        let order = self.order.as_ref().map(Array::ids_as).transpose()?;
        Ok(Candidates { count: self.count, known: self.known.slices()?, order })
    }
}

impl Draw<'_> {
    pub(crate) fn on_cpu<I: TensorId>(&self) -> Result<Tensor> {
        let mut arrays = [None, None, None];
        for (arrays, list) in arrays.iter_mut().zip(&self.ruled_out) {
            *arrays = list.as_ref().map(RuledOut::arrays).transpose()?;
        }
        let mut linked = [None; 3];
        for (linked, arrays) in linked.iter_mut().zip(&arrays) {
            *linked = arrays.as_ref().map(LinkedArrays::slices).transpose()?;
        }
        let destinations = self.existing.arrays()?;
        let corruption = Corruption {
            linked: &linked[..2].iter().flatten().copied().collect::<Vec<_>>(),
            by_source: self.fetched.as_ref().map(RuleParts::slices),
            held_out: linked[2],
            destinations: destinations.slices()?,
            exclude_loops: self.edges.source == self.edges.destination,
            key: self.key,
        };
        let src = Array::vector("src", &self.targets.src)?;
        let dst = Array::vector("dst", &self.targets.dst)?;
        corruption.draw::<I>(src.ids_as()?, dst.ids_as()?, self.count)?.into_tensor()
    }
}
