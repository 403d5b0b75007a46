//! The launches of `rows.cu`: a [`Plan`] counts, and fills once the host knows a size.

use tch::{Kind, Tensor};

use super::compile::Family::Rows as FAMILY;
use super::{ABSENT, Gpu, first, last, scan, trimmed};
use crate::cpu::sample::ALL;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::Id;
use crate::runtime::rng::Key;

/// As in `rows.cu`.
const FEW_DRAWS: usize = 32;
/// The threads that share the check of one row's types.
const TYPE_LANES: usize = 64;
/// A result is allocated for the most that it could hold, to save a wait, up to so many entries.
const MOST_GUESSED: usize = 1 << 24;

/// What to take from a matrix. `Selection` in `rows.cu` describes the fields.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    pub(crate) indptr: &'a Tensor,
    pub(crate) indices: &'a Tensor,
    pub(crate) edge_ids: Option<&'a Tensor>,
    pub(crate) types: Option<&'a Tensor>,
    /// One, or one per type.
    pub(crate) fanouts: &'a [usize],
    pub(crate) replace: bool,
    pub(crate) labor: bool,
    pub(crate) key: Key,
    pub(crate) weights: Option<&'a Tensor>,
    /// `now`, `node_times` and `edge_times`.
    pub(crate) times: [Option<&'a Tensor>; 3],
    /// `sorted_times` and `bounds`.
    pub(crate) period: Option<(&'a Tensor, &'a Tensor)>,
    /// What the second bound is compared with, if that is not `sorted_times`.
    pub(crate) end_times: Option<&'a Tensor>,
    pub(crate) latest: bool,
    pub(crate) excluded: Option<&'a Tensor>,
    /// `own_excluded` and `own_seeds`.
    pub(crate) own_excluded: Option<(&'a Tensor, &'a Tensor)>,
    pub(crate) num_sources: usize,
}

/// The rows to take from.
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    pub(crate) nodes: &'a Tensor,
    /// In a disjoint batch, the position of the seed that each was sampled for.
    pub(crate) seed_index: Option<&'a Tensor>,
    /// Where they start in a longer list, and where they end if only the device knows.
    pub(crate) start: usize,
    pub(crate) end: Option<&'a Tensor>,
}

impl<'a> Listed<'a> {
    pub(crate) fn new(nodes: &'a Tensor) -> Self {
        Self { nodes, seed_index: None, start: 0, end: None }
    }
}

pub(crate) struct Plan<'a> {
    gpu: &'a Gpu,
    selection: Selection<'a>,
    /// The fields of `Selection`, and the tensors that they point into.
    fields: Vec<i64>,
    _held: Vec<Tensor>,
    offsets: Tensor,
    groups: usize,
    /// How many pieces the rows are read in, or 0 if the draw need not read them.
    segments: usize,
}

/// The taken entries. Until it is cut, each tensor may be longer than what it holds.
pub(crate) struct Taken {
    pub(crate) indptr: Tensor,
    pub(crate) indices: Tensor,
    pub(crate) ids: Tensor,
    /// Each entry's row, if that was asked for.
    pub(crate) rows: Option<Tensor>,
}

/// The dtypes of a result's offsets and ids, and of its indices unless they are left out.
pub(crate) type Kinds = (Kind, Option<Kind>);

impl<'a> Selection<'a> {
    /// Whole rows.
    pub(crate) fn everything(indptr: &'a Tensor, indices: &'a Tensor) -> Self {
        Self {
            indptr,
            indices,
            edge_ids: None,
            types: None,
            fanouts: &[ALL],
            replace: false,
            labor: false,
            key: Key::new(0),
            weights: None,
            times: [None; 3],
            period: None,
            end_times: None,
            latest: false,
            excluded: None,
            own_excluded: None,
            num_sources: 0,
        }
    }

    /// Locates the rows and counts, without waiting.
    pub(crate) fn plan(self, gpu: &'a Gpu, listed: Listed<'_>) -> Result<Plan<'a>> {
        let groups = listed.nodes.numel() * self.fanouts.len();
        let most = self.fanouts.iter().filter(|&&fanout| fanout != ALL).max().unwrap_or(&0);
        ensure!(
            !self.replace || groups.saturating_mul(*most) < 1 << 56,
            Memory,
            "the result is too large to allocate on any machine"
        );
        let (own_excluded, own_seeds) = self.own_excluded.unzip();
        let is_filtered = self.weights.or(self.times[0]).or(self.excluded).or(own_seeds).is_some();
        let reads = groups > 0 && (is_filtered || self.labor);
        let budget =
            (16 * groups).clamp(1 << 12, 1 << 20).min(self.indices.numel().max(1) * groups.max(1));
        let segments = if reads { groups + budget } else { 0 };

        let by_type: Vec<_> = self.fanouts.iter().map(|&fanout| fanout as i64).collect();
        let fanouts = (by_type.len() > 1).then(|| gpu.upload(&by_type)).transpose()?;
        let words = |len| gpu.empty(len, Kind::Int64);
        let (starts, ends) = (words(groups)?, words(groups)?);
        let offsets = if groups > 0 { words(groups + 1)? } else { gpu.full(1, 0)? };
        let read = reads.then(|| words(groups + 1)).transpose()?;
        let ranks = reads.then(|| words(segments + 1)).transpose()?;
        let ([now, node_times, edge_times], (sorted_times, bounds)) =
            (self.times, self.period.unzip());
        #[rustfmt::skip]
        let fields = gpu.words(&[
            &gpu.status, self.indptr, self.indices, &self.edge_ids,
            listed.nodes, &listed.end, &listed.start,
            &self.types, &fanouts.as_ref(), &self.fanouts[0], &self.replace, &self.labor, &self.key,
            &self.weights,
            &now, &node_times, &edge_times,
            &sorted_times, &self.end_times.or(sorted_times), &bounds, &listed.seed_index, &(self.latest && self.period.is_some()),
            &self.excluded, &own_excluded, &own_seeds, &self.num_sources,
            &starts, &ends, &read.as_ref(), &offsets, &ranks.as_ref(), &budget,
        ])?;

        if fanouts.is_some() {
            let pieces = listed.nodes.numel() * TYPE_LANES;
            gpu.launch((FAMILY, "check_types"), pieces, &[&fields, &TYPE_LANES])?;
        }
        gpu.launch((FAMILY, "locate"), groups, &[&fields])?;
        if let (Some(read), Some(ranks)) = (&read, &ranks) {
            scan(read)?;
            if is_filtered {
                gpu.launch((FAMILY, "tally"), segments, &[&fields])?;
                scan(ranks)?;
            }
            gpu.launch((FAMILY, "count"), groups, &[&fields])?;
        }
        scan(&offsets)?;
        let held = [Some(starts), Some(ends), read, ranks, fanouts].into_iter().flatten();
        let held = held.chain(
            [Some(listed.nodes), listed.seed_index, listed.end]
                .into_iter()
                .flatten()
                .map(Tensor::shallow_clone),
        );
        Ok(Plan { gpu, selection: self, fields, _held: held.collect(), offsets, groups, segments })
    }

    /// Plans and fills, with one wait.
    pub(crate) fn take(self, gpu: &Gpu, listed: Listed<'_>, kinds: Kinds) -> Result<Taken> {
        let plan = self.plan(gpu, listed)?;
        let total = || Ok::<_, crate::runtime::error::Error>(gpu.wait(&[&plan.total()?])?[0]);
        let (taken, total) = match plan.guess() {
            Some(room) => (plan.fill(room, kinds, false)?, total()?),
            None => total().and_then(|total| Ok((plan.fill(total, kinds, false)?, total)))?,
        };
        taken.cut(listed.nodes.numel(), total)
    }
}

impl Plan<'_> {
    /// How many entries are taken, on the device.
    pub(crate) fn total(&self) -> Result<Tensor> {
        last(&self.offsets)
    }

    /// How many entries each group yields. This waits for the GPU.
    pub(crate) fn counts(&self) -> Result<Tensor> {
        self.gpu.wait(&[])?;
        Ok(self.offsets.f_diff(1, 0, None::<Tensor>, None::<Tensor>)?)
    }

    /// The most entries that the fanouts allow, unless that is too many to allocate on a guess.
    pub(crate) fn guess(&self) -> Option<usize> {
        let fanouts = self.selection.fanouts;
        let each = fanouts.iter().fold(0_usize, |sum, &fanout| sum.saturating_add(fanout));
        Some(each.saturating_mul(self.groups / fanouts.len())).filter(|&room| room <= MOST_GUESSED)
    }

    /// Draws and reads the entries. `room` is at least their number.
    pub(crate) fn fill(
        &self,
        room: usize,
        (offset_kind, id_kind): Kinds,
        with_rows: bool,
    ) -> Result<Taken> {
        let (gpu, Selection { fanouts, replace, labor, weights, types, .. }) =
            (self.gpu, self.selection);
        if offset_kind == Kind::Int {
            i32::ensure_holds(room, "sampled edges")?;
        }
        let most = fanouts.iter().copied().filter(|&fanout| fanout != ALL).max().unwrap_or(0);
        let draws = most > 0 && room > 0;
        let is_ranked = draws && (labor || (weights.is_some() && !replace));
        let is_by_mass = draws && !is_ranked && weights.is_some();
        let is_sorted = is_ranked || (draws && types.is_some() && fanouts.len() == 1);

        let picks = if is_ranked {
            gpu.full(room, -1)?
        } else {
            gpu.empty(room * usize::from(draws), Kind::Int64)?
        };
        let heaviest = is_by_mass.then(|| gpu.full(self.groups, 0)).transpose()?;
        let masses = is_by_mass.then(|| gpu.empty(self.segments + 1, Kind::Int64)).transpose()?;
        let fields = gpu.words(&[&self.fields, &picks, &heaviest.as_ref(), &masses.as_ref()])?;
        if is_ranked {
            gpu.launch((FAMILY, "draw_ranked"), self.segments, &[&fields])?;
        } else if let Some(masses) = &masses {
            gpu.launch((FAMILY, "find_heaviest"), self.segments, &[&fields])?;
            gpu.launch((FAMILY, "weigh"), self.segments, &[&fields])?;
            scan(masses)?;
        } else if draws {
            let table =
                (!replace && most > FEW_DRAWS).then(|| gpu.full(2 * room, -1)).transpose()?;
            gpu.launch((FAMILY, "draw_uniform"), self.groups, &[&fields, &table.as_ref()])?;
        }
        if is_sorted {
            gpu.launch((FAMILY, "place"), room, &[&fields])?;
        }

        let ids = gpu.empty(room, offset_kind)?;
        let indices = gpu.empty(id_kind.map_or(0, |_| room), id_kind.unwrap_or(Kind::Int64))?;
        let rows = id_kind.filter(|_| with_rows).map(|kind| gpu.empty(room, kind)).transpose()?;
        let out_indices = id_kind.map_or(ABSENT, |_| Some(&indices));
        gpu.launch(
            (FAMILY, "emit"),
            room,
            &[&fields, &is_sorted, &out_indices, &ids, &rows.as_ref()],
        )?;
        let indptr = match fanouts.len() {
            1 => self.offsets.f_to_kind(offset_kind)?,
            step => self
                .offsets
                .f_slice(0, 0, None, step as i64)?
                .f_to_kind(offset_kind)?
                .f_contiguous()?,
        };
        Ok(Taken { indptr, indices, ids, rows })
    }
}

impl Taken {
    pub(crate) fn cut(self, rows: usize, entries: usize) -> Result<Self> {
        Ok(Self {
            indptr: first(&self.indptr, rows + 1)?,
            indices: trimmed(&self.indices, entries.min(self.indices.numel()))?,
            ids: trimmed(&self.ids, entries)?,
            rows: self.rows.map(|rows| first(&rows, entries)).transpose()?,
        })
    }

    /// `(indptr, indices, ids)`.
    pub(crate) fn into_tensors(self) -> (Tensor, Tensor, Tensor) {
        (self.indptr, self.indices, self.ids)
    }
}
