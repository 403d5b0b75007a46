//! Link prediction: from target edges to the seeds, labels and options of a batch that cannot
//! see them.

pub(crate) mod fixed;
pub(crate) mod hiding;
pub(crate) mod negatives;
pub(crate) mod non_edges;
pub(crate) mod split;

use tch::{Kind, Tensor};

use self::hiding::Hidden;
use crate::cuda;
use crate::graph::Graph;
use crate::neighbor::options::{SampleOptions, common_cutoff, is_scalar};
use crate::primitives::compact::unique_and_compact;
use crate::primitives::ids;
use crate::primitives::select::select_valid;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::tensor::{self, Shared};
use crate::runtime::{memory, random, torch};

/// Which child of a call's key draws the negatives. The hops use the children from 0 up.
const NEGATIVES: u64 = u64::MAX / 2;

/// Edges of one type to be predicted. They need not be in the graph.
#[derive(Clone, Debug)]
pub struct Targets<'a> {
    pub(crate) edge_type: usize,
    pub(crate) src: Shared,
    pub(crate) dst: Shared,
    pub(crate) times: Option<Shared>,
    pub(crate) reverse_types: Option<Vec<usize>>,
    pub(crate) known: Option<&'a Graph>,
}

impl<'a> Targets<'a> {
    /// The edges from `src[i]` to `dst[i]`. A plain graph's edge type is 0.
    pub fn new(edge_type: usize, src: &Tensor, dst: &Tensor) -> Self {
        let (src, dst) = (Shared::of(src), Shared::of(dst));
        Self { edge_type, src, dst, times: None, reverse_types: None, known: None }
    }

    /// When each edge is asked about, for temporal sampling; or a 0-D cut-off for all.
    pub fn times(self, times: &Tensor) -> Self {
        Self { times: Some(Shared::of(times)), ..self }
    }

    /// The only other edge types in which the targets are hidden. By default, they are hidden in all
    /// types between the same node types.
    pub fn reverse_types(self, edge_types: &[usize]) -> Self {
        Self { reverse_types: Some(edge_types.to_vec()), ..self }
    }

    /// A plain graph of more pairs that must not be negatives, such as the other batches' targets.
    /// If its edges have the time attribute, each counts only from its time on.
    pub fn known(self, pairs: &'a Graph) -> Self {
        Self { known: Some(pairs), ..self }
    }
}

/// What to sample for a batch of [`Targets`], and how to score it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Links {
    /// For each node type: the ends of the targets and of their negatives.
    pub seeds: Vec<Tensor>,
    /// The options given, with the scored pairs excluded and the seeds' times filled in.
    pub options: SampleOptions,
    /// For each of the targets' lists, two rows of positions in the seeds, and so in the batch's
    /// nodes. The targets come first, then the negatives of the first target, and so on. A target
    /// that can have no negative has none.
    pub edge_label_index: Vec<Tensor>,
    /// Likewise: float 1 for a target and 0 for a negative.
    pub edge_label: Vec<Tensor>,
}

impl Graph {
    /// Draws `negatives` for each target, and hides both from the sampler.
    ///
    /// A negative keeps its target's source. Its destination is uniform among the other nodes that
    /// the source has no edge of that type to. If a split held the target out, the other held-out
    /// edges count too. With times, it is a node that exists by the target's time, and only the
    /// edges up to that time count.
    ///
    /// Every edge between the two nodes of a target or a negative is hidden, in its own type and in
    /// the reverse types: from the whole batch or, if that is disjoint, from the subgraphs of those
    /// two nodes. If each target has a time, that hides the dated edges, and earlier ones stay.
    ///
    /// ```
    /// use graphbolt::{Graph, GraphOptions, SampleOptions, Targets};
    /// use tch::Tensor;
    ///
    /// let ids = |values: &[i64]| Tensor::from_slice(values);
    /// let options = GraphOptions::new().undirected(true).num_nodes(5);
    /// let graph = Graph::from_edges(&ids(&[0, 1]), &ids(&[1, 2]), options)?;
    /// let links = graph.links(&[Targets::new(0, &ids(&[0]), &ids(&[1]))], 1, &SampleOptions::new())?;
    /// let batch = graph.sample_subgraph(&links.seeds[0], &[5, 5], &links.options)?;
    /// assert_eq!(batch.edge_ids.size(), [2]); // 1 to 2 and back, but not 0 to 1.
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn links(
        &self,
        targets: &[Targets<'_>],
        negatives: usize,
        options: &SampleOptions,
    ) -> Result<Links> {
        let key = random::next_key(options.seed).child(NEGATIVES);
        let mut options = self.with_cutoff(targets, options)?;
        let kind = self.relations[0].indices.f_kind()?;
        let like = targets.first().map_or(self.indices(), |targets| &targets.src);
        let mut ends = Ends::new(self.nodes.len(), torch::empty_beside(like, 0, kind)?);
        let mut scored = Vec::new();
        for (at, targets) in targets.iter().enumerate() {
            let checked = self.checked_targets(targets, like, &options)?;
            let (edges, count) = (&self.relations[targets.edge_type], checked.src.numel());
            memory::ensure_available(count.saturating_mul(negatives).saturating_mul(64))?;
            let drawn = self.corrupt(&checked, &options, negatives, key.child(at as u64))?;
            let slots = drawn.f_ge(0)?.f_nonzero()?.f_reshape([-1])?;
            // For each target and then each negative: the target that it belongs to.
            let origins = Tensor::f_cat(
                &[
                    ids::range_beside(like, 0..count, Kind::Int64)?,
                    slots.f_floor_divide_scalar(negatives.max(1) as i64)?,
                ],
                0,
            )?;
            let dst = Tensor::f_cat(&[&*checked.dst, &pick(&drawn, &slots)?], 0)?;
            let dst_times = checked.times.as_deref().map(|it| pick(it, &origins)).transpose()?;
            let src_times = checked.times.as_deref().map(Tensor::shallow_clone);
            let first_src = ends.push(edges.source, checked.src.shallow_clone(), src_times);
            let first_dst = ends.push(edges.destination, dst.shallow_clone(), dst_times);
            let src = pick(&checked.src, &origins)?;
            scored.push((edges, (src, dst), origins, (first_src, first_dst)));
        }

        let is_disjoint = options.is_disjoint();
        let (seeds, positions) = ends.seeds(is_disjoint)?;
        if let Some(time) = options.time.as_mut().filter(|time| time.cutoff.is_none()) {
            time.seed_times = ends.times()?;
        }
        // A seed's position runs through the seeds of each node type in turn.
        let counts = seeds.iter().map(|seeds| seeds.numel() as i64);
        let seeds_before: Vec<_> =
            counts.scan(0, |sum, count| Some(std::mem::replace(sum, *sum + count))).collect();
        let (mut edge_label_index, mut edge_label) = (Vec::new(), Vec::new());
        let mut hidden = Vec::new();
        for (targets, (edges, (src, dst), origins, firsts)) in targets.iter().zip(scored) {
            let (count, total) = (targets.src.numel() as i64, origins.numel());
            let sources = pick(&positions[edges.source].f_narrow(0, firsts.0, count)?, &origins)?;
            let destinations = positions[edges.destination].f_narrow(0, firsts.1, total as i64)?;
            hidden.push(if is_disjoint {
                // Each pair is listed twice, once for the seed at either end.
                let from = sources.f_add_scalar(seeds_before[edges.source])?;
                let to = destinations.f_add_scalar(seeds_before[edges.destination])?;
                let [src, dst, seeds] =
                    [[&src, &src], [&dst, &dst], [&from, &to]].map(|it| Tensor::f_cat(&it, 0));
                Hidden { targets, src: src?, dst: dst?, seeds: Some(seeds?) }
            } else {
                Hidden { targets, src, dst, seeds: None }
            });
            let order = ids::range_beside(like, 0..total, Kind::Int64)?;
            edge_label.push(order.f_lt(count)?.f_to_kind(Kind::Float)?);
            edge_label_index.push(Tensor::f_stack(&[sources, destinations], 0)?);
        }
        let options = self.hide_lists(&hidden, options)?;
        Ok(Links { seeds, options, edge_label_index, edge_label })
    }

    /// The options with their time attribute checked, and with the targets' cut-off if they have one.
    pub(crate) fn with_cutoff(
        &self,
        targets: &[Targets<'_>],
        options: &SampleOptions,
    ) -> Result<SampleOptions> {
        let mut options = options.clone();
        if let Some(time) = &mut options.time {
            self.ensure_time_attribute(&time.attribute)?;
            let cutoff = time.cutoff.take();
            let each: Option<Vec<_>> =
                targets.iter().map(|it| it.times.as_deref().or(cutoff.as_deref())).collect();
            let each = each.ok_or_else(|| error!("give times, one for each target edge"))?;
            time.cutoff = common_cutoff(each.into_iter()).map(Shared::of);
            ensure!(
                cutoff.is_none() || targets.iter().all(|targets| targets.times.is_none()),
                "give the times either with the targets or as a cut-off in the options, not both"
            );
        }
        Ok(options)
    }

    /// The targets with ids of the graph's width and, if there are times, a time for each.
    fn checked_targets<'a>(
        &self,
        targets: &Targets<'a>,
        like: &Tensor,
        options: &SampleOptions,
    ) -> Result<Targets<'a>> {
        let Targets { edge_type, src, dst, known, .. } = targets;
        self.ensure_pairs("the target edges", *edge_type, src, dst)?;
        known.map_or(Ok(()), |known| known.ensure_plain("the known pairs need a plain one"))?;
        let (count, cutoff) =
            (src.numel(), options.time.as_ref().and_then(|it| it.cutoff.as_ref()));
        let times = match targets.times.as_ref().or(cutoff) {
            Some(_) if options.time.is_none() => {
                return Err(error!("times are given, but no attribute is named as time"));
            }
            Some(time) if is_scalar(time) => {
                Some(crate::neighbor::seed_times::repeated(time, count, like)?)
            }
            times => times.map(|times| times.shallow_clone()),
        };
        if let Some(times) = &times {
            let len = tensor::vector_len("times", times)?;
            ensure!(len == count, "times has {len} elements, but there are {count} targets");
            crate::graph::indexes::time_keys::kind_of_times("times", times)?;
        }
        for ids in [&**src, &**dst].into_iter().chain(&times) {
            cuda::ensure_same_device(("the targets' sources", like), ("their other tensors", ids))?;
        }
        let kind = self.relations[0].indices.f_kind()?;
        let (src, dst) = (src.f_to_kind(kind)?.into(), dst.f_to_kind(kind)?.into());
        Ok(Targets { src, dst, times: times.map(Shared::from), ..targets.clone() })
    }
}

/// `values[index]`, for an index that is known to be in range.
fn pick(values: &Tensor, index: &Tensor) -> Result<Tensor> {
    select_valid(&values.f_detach()?, index, true)
}

/// For each node type, the ends of all the pairs, with their times if they have any.
struct Ends {
    nodes: Vec<Vec<Tensor>>,
    times: Vec<Vec<Tensor>>,
    counts: Vec<usize>,
}

impl Ends {
    /// `empty` has the dtype of the ids.
    fn new(types: usize, empty: Tensor) -> Self {
        let nodes = (0..types).map(|_| vec![empty.shallow_clone()]).collect();
        Self { nodes, times: (0..types).map(|_| Vec::new()).collect(), counts: vec![0; types] }
    }

    /// Returns where `nodes` start among those of their type.
    fn push(&mut self, node_type: usize, nodes: Tensor, times: Option<Tensor>) -> i64 {
        let start = self.counts[node_type];
        self.counts[node_type] += nodes.numel();
        self.nodes[node_type].push(nodes);
        self.times[node_type].extend(times);
        start as i64
    }

    /// For each type: the seeds, and the position of each end among them.
    fn seeds(&self, disjoint: bool) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
        let number = |lists: &Vec<Tensor>| {
            let ends = Tensor::f_cat(lists, 0)?;
            if disjoint {
                let order = ids::range_beside(&ends, 0..ends.numel(), ends.f_kind()?)?;
                return Ok((ends, order));
            }
            let (seeds, positions, _) = unique_and_compact(&ends, &lists[0], &lists[0])?;
            Ok((seeds, positions))
        };
        self.nodes.iter().map(number).collect()
    }

    fn times(&self) -> Result<Vec<Option<Shared>>> {
        let join = |lists: &Vec<Tensor>| {
            // Joining would round integers to floats.
            let kind = lists.first().map(Tensor::f_kind).transpose()?;
            ensure!(
                lists.iter().all(|times| times.f_kind().ok() == kind),
                "the times of all the target edges must have one dtype"
            );
            Ok(kind.map(|_| Tensor::f_cat(lists, 0)).transpose()?.map(Shared::from))
        };
        self.times.iter().map(join).collect()
    }
}
