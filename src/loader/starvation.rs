//! Finds link batches whose targets starve each other.
//!
//! A batch that shares its nodes hides all its targets from all its seeds. If those are most of the
//! seeds' edges, as when the targets are sorted by source, a model trains on nodes with no
//! neighbours. So a few batches are tried: each seed's first hop is counted with the whole batch
//! hidden, and with only its own target hidden.

use tch::{Kind, Tensor};

use super::options::BatchOptions;
use crate::graph::Graph;
use crate::link::Targets;
use crate::neighbor::options::SampleOptions;
use crate::primitives::ids::{self, host_copy};
use crate::primitives::permutation::random_permutation;
use crate::primitives::select::index_select;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::Shared;
use crate::runtime::torch;

/// How many batches are tried at most, and about how many targets they hold together.
const MOST_BATCHES: usize = 16;
const MOST_TARGETS: usize = 1 << 15;
/// How many of one batch's targets have their edges counted.
const MOST_COUNTED: usize = 1024;
/// A seed that keeps this many edges of a type is not starved, whatever the fanout.
const ENOUGH_EDGES: i64 = 32;
/// Fewer lost edges than this are chance, as in a batch of two targets that share a node.
const FEWEST_LOST: i64 = 5;

/// The edges of one type that the seeds at one end of the targets would get, and how many of them
/// they lose.
#[derive(Clone, Copy, Default)]
struct Loss {
    lost: i64,
    of: i64,
}

/// All of a loader's targets, and how a batch of them is sampled.
struct Trial<'a> {
    graph: &'a Graph,
    targets: &'a [Targets<'a>],
    total: usize,
    options: SampleOptions,
    sample: Sample<'a>,
}

/// Samples one hop, and gives each edge type's offsets.
type Sample<'a> = &'a dyn Fn(&[Option<&Tensor>], &SampleOptions) -> Result<Vec<Tensor>>;

impl Graph {
    /// Fails, with what to change, if in batches of `targets` the other targets would hide most of
    /// the edges that the seeds get. `fanouts` are the first hop's, one for each edge type.
    ///
    /// Call it once before a loop over [`Self::links`]. The targets are on the CPU, and are counted
    /// through their lists.
    pub fn check_link_batches(
        &self,
        targets: &[Targets<'_>],
        fanouts: &[i64],
        options: &BatchOptions,
    ) -> Result<()> {
        let (fanouts, sampling) = self.trial_settings(targets, fanouts, &options.sampling)?;
        self.try_link_batches(targets, (&fanouts, sampling), options, &|seeds, options| {
            let samples = self.typed_sample_neighbors(seeds, &fanouts, options)?;
            Ok(samples.into_iter().map(|sample| sample.indptr).collect())
        })
    }

    /// The fanouts and the options that batches are tried with.
    pub(crate) fn trial_settings(
        &self,
        targets: &[Targets<'_>],
        fanouts: &[i64],
        options: &SampleOptions,
    ) -> Result<(Vec<i64>, SampleOptions)> {
        let sampling = SampleOptions {
            replace: false,
            labor: false,
            induced: false,
            edge_scale: false,
            ..self.with_cutoff(targets, options)?.seed(0)
        };
        let fanouts = self.fanouts(fanouts)?.into_iter();
        Ok((fanouts.map(|it| it.min(ENOUGH_EDGES as usize) as i64).collect(), sampling))
    }

    /// [`Self::check_link_batches`] with those settings, where `sample` reads the edges.
    pub(crate) fn try_link_batches(
        &self,
        targets: &[Targets<'_>],
        (fanouts, sampling): (&[i64], SampleOptions),
        options: &BatchOptions,
        sample: Sample<'_>,
    ) -> Result<()> {
        ensure!(options.batch_size > 0, "batch_size must be positive, not 0");
        if sampling.is_disjoint() || fanouts.iter().all(|&fanout| fanout == 0) {
            return Ok(());
        }
        for Targets { edge_type, src, dst, relations, .. } in targets {
            self.ensure_pairs("the target edges", *edge_type, src, dst)?;
            relations.as_ref().map(|it| it.checked(self, src.numel())).transpose()?;
        }
        let total = targets.iter().map(|targets| targets.src.numel()).sum();
        let trial = Trial { graph: self, targets, total, options: sampling, sample };

        let given = options.batch_size.min(total);
        let Some(Loss { lost, of }) = trial.starvation(given, options.shuffle)? else {
            return Ok(());
        };
        let mut size = given;
        while trial.starvation(size, true)?.is_some() {
            size /= 2;
        }
        let (cause, advice) = match size == given {
            true => ("in this order", "shuffle=True".to_owned()),
            false => ("at this batch size", format!("shuffle=True and batch_size={size} or less")),
        };
        Err(error!(
            "{cause}, the other targets of a batch hide {}% of its seeds' edges, so a model would \
             see few neighbours; pass {advice}, or pass disjoint=True",
            100 * lost / of
        ))
    }
}

impl Trial<'_> {
    /// The loss of some batch of that size that is starved, or that of random ones together.
    fn starvation(&self, size: usize, shuffle: bool) -> Result<Option<Loss>> {
        if size <= 1 {
            return Ok(None);
        }
        let order = shuffle.then(|| random_permutation(self.total, Some(0))).transpose()?;
        let batches = self.total / size;
        let tried = (MOST_TARGETS / size).clamp(1, MOST_BATCHES).min(batches);
        let mut losses = Vec::new();
        let starved = |losses: &[Loss]| {
            losses.iter().copied().find(|it| it.lost >= FEWEST_LOST && 2 * it.lost > it.of)
        };
        for start in (0..tried).map(|nth| nth * batches / tried * size) {
            let rows = match &order {
                Some(order) => order.f_narrow(0, start as i64, size as i64)?,
                None => ids::range_beside(&self.targets[0].src, start..start + size, Kind::Int64)?,
            };
            let batch = self.losses(&rows)?;
            if !shuffle && let Some(loss) = starved(&batch) {
                return Ok(Some(loss));
            }
            losses.resize(batch.len(), Loss::default());
            for (sum, loss) in losses.iter_mut().zip(batch) {
                *sum = Loss { lost: sum.lost + loss.lost, of: sum.of + loss.of };
            }
        }
        Ok(starved(&losses))
    }

    /// For each list of targets, each of its two ends, and each edge type into that end.
    fn losses(&self, rows: &Tensor) -> Result<Vec<Loss>> {
        let (graph, mut all_hidden) = (self.graph, self.options.clone());
        for targets in self.select(rows)? {
            all_hidden = graph.hide(&targets, all_hidden)?;
        }
        let step = rows.numel().div_ceil(MOST_COUNTED) as i64;
        let counted = self.select(&rows.f_slice(0, 0, None, step)?)?;
        let links = graph.links(&counted, 0, &self.options.clone().disjoint(true))?;
        let alone = self.offsets(&links.seeds, &links.options)?;
        let together = self.offsets(&links.seeds, &all_hidden)?;

        let (followed, mut losses) = (graph.followed(self.options.direction), Vec::new());
        for (targets, index) in counted.iter().zip(&links.edge_label_index) {
            let (edges, index) = (&graph.relations[targets.edge_type], host_copy(index)?);
            let (sources, destinations) = index.split_at(index.len() / 2);
            for (seeds, node_type) in [(sources, edges.source), (destinations, edges.destination)] {
                let sum = |indptr: &[i64]| -> i64 {
                    seeds.iter().map(|seed| indptr[seed.index() + 1] - indptr[seed.index()]).sum()
                };
                for at in (0..alone.len()).filter(|&at| graph.ends_of(followed[at]).1 == node_type)
                {
                    let of = sum(&alone[at]);
                    losses.push(Loss { lost: of - sum(&together[at]), of });
                }
            }
        }
        Ok(losses)
    }

    /// Some of the targets, where the graph is. The options have their cut-off, if there is one.
    fn select(&self, rows: &Tensor) -> Result<Vec<Targets<'_>>> {
        let (mut selected, mut first) = (Vec::new(), 0);
        for targets in self.targets {
            let count = targets.src.numel() as i64;
            let is_own = rows.f_ge(first)?.f_logical_and(&rows.f_lt(first + count)?)?;
            let own = rows.f_masked_select(&is_own)?.f_sub_scalar(first)?;
            let take = |ids: &Tensor| {
                torch::moved_beside(&index_select(ids, &own)?, self.graph.indices(), false)
                    .map(Shared::from)
            };
            let (src, dst) = (take(&targets.src)?, take(&targets.dst)?);
            let mut relations = targets.relations.clone();
            if let Some(relations) = &mut relations {
                relations.ids = take(&relations.ids)?;
            }
            let (times, known, candidates) = Default::default();
            selected.push(Targets {
                src,
                dst,
                times,
                known,
                candidates,
                relations,
                ..targets.clone()
            });
            first += count;
        }
        Ok(selected)
    }

    /// For each edge type, where the sampled edges of each seed of its destination type start.
    fn offsets(&self, seeds: &[Tensor], options: &SampleOptions) -> Result<Vec<Buffer<i64>>> {
        let listed: Vec<_> = seeds.iter().map(Some).collect();
        (self.sample)(&listed, options)?.iter().map(host_copy).collect()
    }
}
