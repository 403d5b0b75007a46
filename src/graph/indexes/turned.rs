//! A relation as it is followed along its out-edges, or both ways: a relation of its own, whose
//! in-edges are those. Whatever samples in-edges then serves every direction.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::cached::Cached;
use super::time_keys::checked_keys;
use super::timeline::Timeline;
use crate::cpu::turn;
use crate::cuda::{self, on_host};
use crate::graph::attribute::Attribute;
use crate::graph::csc::Csc;
use crate::graph::direction::Direction;
use crate::graph::relation::Relation;
use crate::graph::with_widths;
use crate::primitives::select::index_select;
use crate::runtime::error::Result;
use crate::runtime::tensor::{ArgumentInfo, Array, TensorId};
use crate::runtime::torch;

/// One cache for `Out`, and one for `Both`.
#[derive(Debug, Default)]
pub(crate) struct ByDirection([Cached; 2]);

impl ByDirection {
    pub(crate) fn is_any_built(&self) -> bool {
        self.0.iter().any(Cached::is_built)
    }

    pub(super) fn of(&self, direction: Direction) -> &Cached {
        &self.0[usize::from(direction == Direction::Both)]
    }
}

impl Relation {
    /// These edges as they are followed in `direction`. See [`Self::turned`].
    pub(crate) fn towards(&self, direction: Direction, weight: Option<&str>) -> Result<Self> {
        Ok(match direction {
            Direction::In => self.clone(),
            _ => Self::clone(&*self.turned(direction, weight)?),
        })
    }

    /// These edges as they are followed in `direction`, which is not `In`. The result's only
    /// attribute is `weight`, if there is one of that name.
    pub(crate) fn turned(&self, direction: Direction, weight: Option<&str>) -> Result<Arc<Self>> {
        let build = || with_widths!(self, self.turn(direction));
        let turned = self.indexes.turned.of(direction).get(&self.structure(), build)?;
        let Some((name, weights)) = weight.and_then(|name| self.attributes.get_key_value(name))
        else {
            return Ok(turned);
        };
        let with_weights = || {
            let values = self.carried(name, &weights.values.f_detach()?, &turned)?;
            let attributes = [(name.clone(), Attribute::new(values, Arc::default())?)].into();
            Ok(Self { attributes, ..Self::clone(&turned) })
        };
        let cached = weights.indexes.turned.of(direction);
        cached.get_weighted(&self.structure(), &weights.values, with_weights)
    }

    /// The index is built on the host, wherever the graph is.
    fn turn<O: TensorId, I: TensorId>(&self, direction: Direction) -> Result<Self> {
        let host = Self { attributes: Default::default(), ..self.clone() }.map_tensors(on_host)?;
        let view = host.view(None)?;
        let ids = view.edge_ids.as_ref().map(Array::ids_as).transpose()?;
        let [src, dst] =
            turn::ends_by_id::<O, I>(view.indptr.ids_as()?, view.indices.ids_as()?, ids)?;
        let (listed, is_outgoing) = match direction {
            Direction::Both => {
                let (listed, flags) = turn::all_edges([&src, &dst], self.num_sources)?;
                let shape = [flags.len() as i64];
                (listed, Some(flags.into_shaped(Kind::Uint8, &shape)?))
            }
            _ => (turn::out_edges::<O, I>([&src, &dst], self.num_sources)?, None),
        };
        let place = |ids: Tensor| {
            cuda::placed_like(torch::moved_beside(&ids, &self.indptr, false)?, &self.indptr)
        };
        let csc = Csc {
            indptr: place(listed.indptr.into_tensor()?)?,
            indices: place(listed.first.into_tensor()?)?,
            edge_ids: Some(place(listed.second.into_tensor()?)?),
            attributes: Default::default(),
        };
        let ends = [(self.destination, self.num_destinations), (self.source, self.num_sources)];
        Ok(Self {
            role: self.role.turned(direction),
            is_outgoing: is_outgoing.map(Into::into),
            ..Self::between(self.name.clone(), ends, csc)?
        })
    }

    /// Takes `values` from the positions of these edges to their positions in `turned`.
    fn carried(&self, name: &str, values: &Tensor, turned: &Self) -> Result<Tensor> {
        ArgumentInfo::vector(name, values)?.ensure_len(self.num_edges, "edges")?;
        cuda::ensure_same_device(("the graph", &self.indices), (name, values))?;
        let by_id = self.positions()?.map(|at| index_select(values, &at)).transpose()?;
        let ids = turned.edge_ids.as_ref().expect("turned edges have ids");
        cuda::placed_like(index_select(by_id.as_ref().unwrap_or(values), ids)?, &self.indptr)
    }

    /// [`Self::edge_timeline`], for these edges as they are followed in `direction`.
    pub(crate) fn timeline_towards(
        &self,
        direction: Direction,
        siblings: &[Self],
        name: &str,
    ) -> Result<Option<Arc<Timeline>>> {
        if direction == Direction::In {
            return self.edge_timeline(siblings, name);
        }
        let label = format!("edge attribute '{name}'");
        let build = |from: &Self, kind, keys: &Tensor| {
            let turned = self.turned(direction, None)?;
            Timeline::new(&turned, kind, from.carried(&label, keys, &turned)?)
        };
        if let Some(Attribute { values, indexes, .. }) = self.attributes.get(name) {
            let build = || checked_keys(&label, values).and_then(|it| build(self, it.0, &it.1));
            let cached = indexes.turned_timelines.of(direction);
            return cached.get_weighted(&self.structure(), values, build).map(Some);
        }
        let Some(own) = self.mirror_timeline(siblings, name)? else { return Ok(None) };
        let build =
            || build(own.sorted(self, None)?.as_deref().unwrap_or(self), own.kind, &own.keys);
        own.turned.of(direction).get(&[], build).map(Some)
    }
}
