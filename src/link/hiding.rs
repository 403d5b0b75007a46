//! Which edges a batch of links must not show.

use indexmap::IndexMap;
use tch::Tensor;

use super::Targets;
use super::fetched::Detail;
use super::negatives::Listed;
use super::relations::Inverses;
use crate::cpu::negative_slots::Slots;
use crate::cpu::partners::End;
use crate::graph::Graph;
use crate::neighbor::options::{Excluded, SampleOptions};
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::tensor::Shared;

/// Searching one edge type for linked pairs costs at least as much as hiding this many pairs.
const PAIRS_PER_SEARCH: usize = 64;

/// Pairs of nodes to hide, which are at the ends of the type of some targets.
pub(super) struct Hidden<'a> {
    pub(super) targets: &'a Targets<'a>,
    pub(super) src: Tensor,
    pub(super) dst: Tensor,
    /// The one seed that each pair is hidden from, unless it is hidden from all.
    pub(super) seeds: Option<Tensor>,
    /// Each pair's relation, if only that and its inverse are hidden.
    pub(super) relations: Option<Vec<i64>>,
}

impl Hidden<'_> {
    /// All the pairs of some lists, which either all have seeds or all have none.
    fn joined(lists: &[&Self]) -> Result<Self> {
        let join = |parts: Vec<&Tensor>| match parts[..] {
            [only] => Ok(only.shallow_clone()),
            _ => ids::joined(&parts),
        };
        let seeds: Option<_> = lists.iter().map(|list| list.seeds.as_ref()).collect();
        Ok(Self {
            targets: lists[0].targets,
            src: join(lists.iter().map(|list| &list.src).collect())?,
            dst: join(lists.iter().map(|list| &list.dst).collect())?,
            seeds: seeds.map(join).transpose()?,
            relations: None,
        })
    }
}

impl Graph {
    /// The edge types in which to hide `edge_type`'s pairs, and those in which to hide them
    /// reversed.
    ///
    /// Unless reverse types are `given` or known, that is every type between the same two node
    /// types. If one of them kept a pair, a model could spot the target as the edge whose mirror is
    /// missing.
    pub(crate) fn hiding_types(
        &self,
        edge_type: usize,
        given: Option<&[usize]>,
    ) -> Result<[Vec<usize>; 2]> {
        let (edges, ends) = (self.relation(edge_type)?, self.ends());
        let is_parallel = |&at: &usize| ends[at] == ends[edge_type];
        let is_opposite = |&at: &usize| ends[at] == (edges.destination, edges.source);
        let Some(given) = given else {
            let known = self.known_reverse_types(edge_type);
            let types = known.unwrap_or_else(|| (0..ends.len()).collect());
            let types = || types.iter().copied();
            return Ok([
                types().filter(is_parallel).collect(),
                types().filter(is_opposite).collect(),
            ]);
        };
        for at in given {
            self.relation(*at)?;
            let names = || self.edge_types();
            ensure!(
                is_opposite(at),
                "{:?} cannot hold the reverses of {:?}: it does not run the opposite way",
                names()[*at],
                names()[edge_type]
            );
        }
        let types = || given.iter().copied().filter(|&at| at != edge_type).chain([edge_type]);
        Ok([types().filter(is_parallel).collect(), types().filter(is_opposite).collect()])
    }

    /// [`Self::hide_lists`] for one list of targets, without negatives.
    pub(crate) fn hide(
        &self,
        targets: &Targets<'_>,
        options: SampleOptions,
    ) -> Result<SampleOptions> {
        let (src, dst) = (targets.src.shallow_clone(), targets.dst.shallow_clone());
        let relations = match (&targets.relations, &targets.inverses) {
            (Some(it), Some(_)) => {
                Some(memory::collect(it.checked(self, src.numel())?.iter().copied())?)
            }
            _ => None,
        };
        self.hide_lists(&[Hidden { targets, src, dst, seeds: None, relations }], options)
    }

    /// Excludes every edge between the pairs, in their [`Self::hiding_types`].
    ///
    /// Lists that are hidden in the same types are joined first. Otherwise hundreds of types
    /// between the same nodes would each get hundreds of lists.
    pub(super) fn hide_lists(
        &self,
        lists: &[Hidden<'_>],
        mut options: SampleOptions,
    ) -> Result<SampleOptions> {
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for list in lists {
            if list.relations.is_some() {
                self.exclude_in([vec![0], vec![0]], list, &mut options)?;
                continue;
            }
            let edges = self.relation(list.targets.edge_type)?;
            let given = list.targets.reverse_types.as_deref();
            let known =
                self.known_reverse_types(list.targets.edge_type).filter(|_| given.is_none());
            let key = (edges.source, edges.destination, given, known);
            alike.entry(key).or_default().push(list);
        }
        for ((source, destination, given, _), lists) in alike {
            // If the reverse types are given, a list's own type may hide that list alone.
            let is_common = |at: &usize| given.is_none_or(|given| given.contains(at));
            let mut common = self.hiding_types(lists[0].targets.edge_type, given)?;
            common.iter_mut().for_each(|types| types.retain(is_common));
            self.exclude_in(common, &Hidden::joined(&lists)?, &mut options)?;
            for list in lists.iter().filter(|list| !is_common(&list.targets.edge_type)) {
                let own = vec![list.targets.edge_type];
                let reverses = if source == destination { own.clone() } else { Vec::new() };
                self.exclude_in([own, reverses], list, &mut options)?;
            }
        }
        Ok(options)
    }

    /// Where each target has its own time, a type with dated edges loses none: that time hides the
    /// target, and the pair's earlier edges are its history. A cut-off may be later than a target.
    fn is_hidden_by_time(&self, edge_type: usize, options: &SampleOptions) -> Result<bool> {
        let Some(time) = options.time.as_ref().filter(|time| time.cutoff.is_none()) else {
            return Ok(false);
        };
        Ok(self.relations[edge_type].edge_timeline(&self.relations, &time.attribute)?.is_some())
    }

    /// The target and the column of each shared negative that has an edge to hide, or `None` if it
    /// is cheaper to hide them all. The batch is the same either way.
    pub(super) fn shared_to_hide(
        &self,
        list: &Listed<'_>,
        slots: &Slots,
        options: &SampleOptions,
    ) -> Result<Option<Vec<(usize, usize)>>> {
        if !slots.is_shared {
            return Ok(None);
        }
        let searches = self.searches_for_shared(&list.targets, options)?;
        if slots.mask.len() <= PAIRS_PER_SEARCH * searches.len() / 2 {
            return Ok(None);
        }
        let mut found = Vec::new();
        for kept in End::BOTH {
            let columns = slots.columns(kept.other())?;
            for &(_, at, end) in searches.iter().filter(|it| it.0 == kept && !columns.is_empty()) {
                let partners = match list.targets.fetched {
                    Some(fetched) => fetched.of(at, end, Detail::Pairs),
                    None => self.relations[at].partners(end)?,
                };
                slots.find_linked(&columns, (list.nodes(kept), &partners), &mut found)?;
            }
        }
        Ok(Some(found))
    }

    /// Where shared negatives may have edges to hide: an end of the targets that they keep, an edge
    /// type, and the end of that type at which the kept node stands.
    pub(super) fn searches_for_shared(
        &self,
        Targets { edge_type, reverse_types, relations, .. }: &Targets<'_>,
        options: &SampleOptions,
    ) -> Result<Vec<(End, usize, End)>> {
        let [same, reverses] = self.hiding_types(*edge_type, reverse_types.as_deref())?;
        let mut searches = Vec::new();
        for kept in End::BOTH {
            // An edge of the targets' own type that a seed could see has masked its negative,
            // unless it has another relation.
            let same = same.iter().filter(|&at| at != edge_type || relations.is_some());
            let reverses = reverses.iter().map(|&at| (at, kept.other()));
            for (at, end) in same.map(|&at| (at, kept)).chain(reverses) {
                if !self.is_hidden_by_time(at, options)? {
                    searches.push((kept, at, end));
                }
            }
        }
        Ok(searches)
    }

    /// Excludes the pairs in the types `same`, and their reverses in the types `reverses`.
    fn exclude_in(
        &self,
        [same, reverses]: [Vec<usize>; 2],
        Hidden { targets, src, dst, seeds, relations }: &Hidden<'_>,
        options: &mut SampleOptions,
    ) -> Result<()> {
        let mut of_pairs = [None, None];
        if let (Some(relations), Some(named), Some(inverses)) =
            (relations, &targets.relations, &targets.inverses)
        {
            let (inverses, mut turned) = (Inverses::new(inverses)?, Buffer::new(relations.len())?);
            for (out, &relation) in turned.iter_mut().zip(relations) {
                *out = inverses.of(relation)?;
            }
            for (out, ids) in of_pairs.iter_mut().zip([turned, Buffer::copy_of(relations)?]) {
                *out = Some((named.attribute.clone(), ids.into_tensor()?.into()));
            }
        }
        for ((types, src, dst), relations) in
            [(reverses, dst, src), (same, src, dst)].into_iter().zip(of_pairs)
        {
            let mut edge_types = Vec::new();
            for at in types {
                if !self.is_hidden_by_time(at, options)? {
                    edge_types.push(at);
                }
            }
            if !edge_types.is_empty() {
                let (src, dst) = (Shared::of(src), Shared::of(dst));
                let seed_index = seeds.as_ref().map(Shared::of);
                options.excluded.push(Excluded { edge_types, src, dst, seed_index, relations });
            }
        }
        Ok(())
    }
}
