//! The times of an undated edge type that mirrors a dated one, as `bought_by` does `buys`.
//!
//! Left undated, a mirror would show every future edge backwards. The pairs of nodes that the two
//! types join decide whether a type is one, as the table under "Undated mirrors" in
//! `docs/sampling.md` says. Where the pairs leave it in doubt, that is an error.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::cached::Cached;
use super::time_keys::checked_keys;
use super::timeline::Timeline;
use super::twins::{Overlap, twins};
use crate::cpu::group::group_by_row;
use crate::cuda::on_host;
use crate::graph::relation::Relation;
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, error};
use crate::runtime::tensor::Array;
use crate::runtime::torch;

impl Relation {
    /// These edges by the attribute `name` of their twins, if they mirror one of `siblings`.
    pub(crate) fn mirror_timeline(
        &self,
        siblings: &[Relation],
        name: &str,
    ) -> Result<Option<Arc<Timeline>>> {
        let is_opposite =
            |it: &&Self| (it.destination, it.source) == (self.source, self.destination);
        let dated = siblings.iter().filter(is_opposite);
        let dated: Vec<_> = dated.filter(|it| it.attributes.contains_key(name)).collect();
        if dated.is_empty() || self.num_edges == 0 {
            return Ok(None);
        }
        // Each level is dropped by a write to one more edge type.
        let outermost = self.indexes.mirror_timelines.of(name);
        let mut cached = outermost.get(&self.structure(), || Ok(Cached::default()))?;
        for other in &dated {
            let times = &other.attributes[name].values;
            cached = cached.get_weighted(&other.structure(), times, || Ok(Cached::default()))?;
        }
        let timeline = cached.get(&[], || self.date_by(&dated, name).map(|it| it.map(Arc::new)))?;
        Ok(Option::clone(&timeline))
    }

    fn date_by(&self, dated: &[&Self], name: &str) -> Result<Option<Timeline>> {
        let (mut whole, mut partial) = (Vec::new(), Vec::new());
        for other in dated {
            let label = format!("edge attribute '{name}'");
            let (kind, keys) = checked_keys(&label, &other.attributes[name].values)?;
            let keys = on_host(&keys)?;
            let (twins, overlap) = self.twins_in(other, &keys)?;
            let is_named = self.name.strip_prefix("rev_") == Some(&other.name);
            let covers_dated = is_named || 2 * overlap.common > overlap.dated;
            let has_all_twins = overlap.common == overlap.undated;
            if covers_dated && has_all_twins {
                whole.push((is_named, kind, index_select(&keys, &twins)?));
            } else if covers_dated || (has_all_twins && overlap.common > 1) {
                partial.push((is_named, &other.name, overlap));
            }
        }

        // Of several that fit, one that is named so decides. Otherwise the latest time is safe.
        if whole.iter().any(|it| it.0) {
            whole.retain(|it| it.0);
        }
        let cannot_date = |cause: String| {
            error!(
                "edge type '{}' has no attribute '{name}', but {cause}, so it could show the \
                 future; give it that attribute too, with an early time for any edge that was \
                 always there",
                self.name
            )
        };
        if let Some((_, kind, mut keys)) = whole.pop() {
            for (_, other_kind, others) in whole {
                if other_kind != kind {
                    return Err(cannot_date("mirrors types whose times differ in dtype".into()));
                }
                keys = keys.f_maximum(&others)?;
            }
            let keys = torch::moved_beside(&keys, &self.indices, false)?;
            return Timeline::new(self, kind, keys).map(Some);
        }
        let common: usize = partial.iter().map(|it| it.2.common).sum();
        // A dated type that has been made undirected has twins for just half of its pairs.
        let is_square = self.source == self.destination && common > 1;
        match partial.first() {
            Some((_, other, Overlap { undated, common: own, .. }))
                if 2 * common + usize::from(is_square) > *undated
                    || partial.iter().any(|it| it.0) =>
            {
                Err(cannot_date(format!("{own} of its {undated} pairs mirror the dated '{other}'")))
            }
            _ => Ok(None),
        }
    }

    /// See [`twins`]. `keys` are those of the dated edges, on the host.
    fn twins_in(&self, dated: &Self, keys: &Tensor) -> Result<(Tensor, Overlap)> {
        self.ensure_valid()?;
        let far_ends = on_host(&dated.destinations()?)?;
        let rows = on_host(&dated.indices)?.f_to_kind(Kind::Int64)?;
        let (rows, far_ends) = (Array::vector("indices", &rows)?, Array::vector("dst", &far_ends)?);
        let far_ends = far_ends.ids()?;
        let grouped = group_by_row(
            ("indices", rows.ids_as::<i64>()?),
            (self.num_destinations, "nodes"),
            |at| (far_ends.get(at), at as i64),
        )?;
        let (indptr, indices) = (on_host(&self.indptr)?, on_host(&self.indices)?);
        let (indptr, indices) =
            (Array::vector("indptr", &indptr)?, Array::vector("indices", &indices)?);
        let keys = Array::vector("time", keys)?;
        keys.ensure_len(dated.num_edges, "edges")?;
        let (twins, overlap) = twins((indptr.ids()?, indices.ids()?), &grouped, keys.ids_as()?)?;
        Ok((twins.into_tensor()?, overlap))
    }
}
