//! The times of an undated edge type that mirrors a dated one, as `bought_by` does `buys`.
//!
//! Left undated, a mirror would show every future edge backwards. The pairs of nodes that the two
//! types join decide whether a type is one, as the table under "Undated mirrors" in
//! `docs/time.md` says. Where the pairs leave it in doubt, that is an error.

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

/// The dtype of some times, and the key of the edge at each position.
type Keys = (Kind, Tensor);
/// Gives the counts of all a type's rows, from those of the rows at hand.
type Total<'a> = &'a dyn Fn(Overlap) -> Result<Overlap>;

impl Relation {
    /// These edges by the attribute `name` of their twins, if they mirror one of `siblings`.
    pub(crate) fn mirror_timeline(
        &self,
        siblings: &[Relation],
        name: &str,
    ) -> Result<Option<Arc<Timeline>>> {
        let is_opposite =
            |it: &&Self| (it.destination, it.source) == (self.source, self.destination);
        let is_dated = |it: &&Self| it.attributes.contains_key(name);
        let opposite = || siblings.iter().filter(is_opposite);
        if self.num_edges == 0 || !self.may_mirror(siblings, name) {
            return Ok(None);
        }
        // A type that fits and is named so decides, and then the others need not be looked at.
        if let Some(named) = opposite().find(|it| self.is_named_after(it)).filter(is_dated) {
            let sources = [self.structure(), named.structure()].concat();
            let times = &named.attributes[name].values;
            let build = || self.timeline_by(self.date_by_named(named, name, &Ok)?);
            let cached = self.indexes.named_mirror_timelines.of(name);
            if let Some(timeline) = &*cached.get_weighted(&sources, times, build)? {
                return Ok(Some(Arc::clone(timeline)));
            }
        }
        let dated: Vec<_> = opposite().filter(is_dated).collect();
        // Each level is dropped by a write to one more edge type.
        let outermost = self.indexes.mirror_timelines.of(name);
        let mut cached = outermost.get(&self.structure(), || Ok(Cached::default()))?;
        for other in &dated {
            let times = &other.attributes[name].values;
            cached = cached.get_weighted(&other.structure(), times, || Ok(Cached::default()))?;
        }
        let timeline = cached.get(&[], || self.timeline_by(self.date_by(&dated, name, &Ok)?))?;
        Ok(Option::clone(&timeline))
    }

    /// As [`Self::mirror_timeline`], for some of a type's rows and with no cache. `opposite` are the
    /// dated types that run the other way, with the edges that start at those rows.
    pub(crate) fn mirror_keys(
        &self,
        opposite: &[&Self],
        name: &str,
        total: Total<'_>,
    ) -> Result<Option<Keys>> {
        let named = opposite.iter().find(|it| self.is_named_after(it));
        match named.map(|it| self.date_by_named(it, name, total)).transpose()?.flatten() {
            None => self.date_by(opposite, name, total),
            keys => Ok(keys),
        }
    }

    /// Whether it takes a look at the pairs to tell that these edges mirror no dated ones.
    pub(crate) fn may_mirror(&self, siblings: &[Relation], name: &str) -> bool {
        let is_opposite =
            |it: &Self| (it.destination, it.source) == (self.source, self.destination);
        !self.role.is_link
            && !self.role.is_no_mirror
            && siblings.iter().any(|it| is_opposite(it) && it.attributes.contains_key(name))
    }

    pub(super) fn is_named_after(&self, other: &Self) -> bool {
        self.name.strip_prefix("rev_") == Some(&other.name)
    }

    /// The keys by the times of `named`, if every edge has a twin there.
    fn date_by_named(&self, named: &Self, name: &str, total: Total<'_>) -> Result<Option<Keys>> {
        let (kind, keys) = named.keys_on_host(name)?;
        let (twins, overlap) = self.twins_in(named, &keys)?;
        let overlap = total(overlap)?;
        (overlap.common == overlap.undated)
            .then(|| Ok((kind, index_select(&keys, &twins)?)))
            .transpose()
    }

    fn keys_on_host(&self, name: &str) -> Result<(Kind, Tensor)> {
        let label = format!("edge attribute '{name}'");
        let (kind, keys) = checked_keys(&label, &self.attributes[name].values)?;
        Ok((kind, on_host(&keys)?))
    }

    fn timeline_by(&self, keys: Option<Keys>) -> Result<Option<Arc<Timeline>>> {
        let Some((kind, keys)) = keys else { return Ok(None) };
        let keys = torch::moved_beside(&keys, &self.indices, false)?;
        Ok(Some(Arc::new(Timeline::new(self, kind, keys)?)))
    }

    /// The keys where no type that is named so fits.
    fn date_by(&self, dated: &[&Self], name: &str, total: Total<'_>) -> Result<Option<Keys>> {
        let (mut whole, mut partial) = (Vec::new(), Vec::new());
        for other in dated {
            let (kind, keys) = other.keys_on_host(name)?;
            let (twins, overlap) = self.twins_in(other, &keys)?;
            let (overlap, is_named) = (total(overlap)?, self.is_named_after(other));
            let covers_dated = is_named || 2 * overlap.common > overlap.dated;
            let has_all_twins = overlap.common == overlap.undated;
            if covers_dated && has_all_twins {
                whole.push((kind, index_select(&keys, &twins)?));
            } else if covers_dated || (has_all_twins && overlap.common > 1) {
                partial.push((is_named, &other.name, overlap));
            }
        }

        let cannot_date = |cause: String| {
            error!(
                "edge type '{}' has no attribute '{name}', but {cause}, so it could show the \
                 future; give it that attribute too, with an early time for any edge that was \
                 always there",
                self.name
            )
        };
        // Of several that fit, the latest time is safe.
        if let Some((kind, mut keys)) = whole.pop() {
            for (other_kind, others) in whole {
                if other_kind != kind {
                    return Err(cannot_date("mirrors types whose times differ in dtype".into()));
                }
                keys = keys.f_maximum(&others)?;
            }
            return Ok(Some((kind, keys)));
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
