//! Link prediction: from target edges to the seeds, labels and options of a batch that cannot
//! see them.

pub(crate) mod fetched;
pub(crate) mod fixed;
pub(crate) mod hiding;
mod layout;
pub(crate) mod lookups;
pub(crate) mod negatives;
pub(crate) mod non_edges;
mod placed;
pub(crate) mod relations;
pub(crate) mod split;
mod split_by_time;
mod split_groups;

use tch::{Kind, Tensor};

use self::fetched::Fetched;
use self::layout::{Scored, ensure_one_dtype};
use self::negatives::Listed;
use self::negatives::options::{Corrupt, Negatives};
use self::relations::Relations;
use crate::cuda;
use crate::graph::Graph;
use crate::neighbor::options::{SampleOptions, common_cutoff, is_scalar};
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::random;
use crate::runtime::tensor::{self, Shared};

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
    pub(crate) candidates: Option<Shared>,
    pub(crate) relations: Option<Relations>,
    pub(crate) inverses: Option<Shared>,
    /// The edges at the targets' ends, if the graph at hand is only a part.
    pub(crate) fetched: Option<&'a Fetched>,
}

impl<'a> Targets<'a> {
    /// The edges from `src[i]` to `dst[i]`. A plain graph's edge type is 0.
    pub fn new(edge_type: usize, src: &Tensor, dst: &Tensor) -> Self {
        let (src, dst) = (Shared::of(src), Shared::of(dst));
        Self {
            edge_type,
            src,
            dst,
            times: None,
            reverse_types: None,
            known: None,
            candidates: None,
            relations: None,
            inverses: None,
            fetched: None,
        }
    }

    /// When each edge is asked about, for temporal sampling; or a 0-D cut-off for all.
    pub fn times(self, times: &Tensor) -> Self {
        Self { times: Some(Shared::of(times)), ..self }
    }

    /// The only other edge types in which the targets are hidden. By default, they are hidden in
    /// all types between the same node types.
    pub fn reverse_types(self, edge_types: &[usize]) -> Self {
        Self { reverse_types: Some(edge_types.to_vec()), ..self }
    }

    /// Each target's relation, on a plain graph whose edges have theirs in the integer `attribute`.
    /// Only an edge of the same relation then rules a negative out, and so does a known pair if
    /// those have the attribute too.
    pub fn relations(self, attribute: impl Into<String>, relations: &Tensor) -> Self {
        Self { relations: Some(Relations::new(attribute.into(), relations)), ..self }
    }

    /// Each relation's inverse, or -1. Between the two nodes of a scored pair, only its own
    /// relation and the inverse are then hidden. It runs on the CPU.
    pub fn inverse_relations(self, inverses: &Tensor) -> Self {
        Self { inverses: Some(Shared::of(inverses)), ..self }
    }

    /// A plain graph of more pairs that must not be negatives, such as the other batches' targets.
    /// If its edges have the time attribute, each counts only from its time on. A pair
    /// whose time is the least of a signed or floating dtype is no historical negative either.
    pub fn known(self, pairs: &'a Graph) -> Self {
        Self { known: Some(pairs), ..self }
    }

    /// The targets' negatives, in place of drawn ones: a row of destinations for each, in which -1
    /// means none. They are taken as they are, but for those that do not exist by their target's
    /// time.
    pub fn candidates(self, destinations: &Tensor) -> Self {
        Self { candidates: Some(Shared::of(destinations)), ..self }
    }
}

/// What to sample for a batch of [`Targets`], and how to score it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Links {
    /// For each node type: the ends of the targets and of their negatives.
    pub seeds: Vec<Tensor>,
    /// The options given, with the scored pairs excluded and the seeds' times filled in.
    pub options: SampleOptions,
    /// For each of the targets' lists, two rows of positions in the seeds, and so in the batch's
    /// nodes. The targets come first, then the negatives of the first target, and so on. Those
    /// that are masked are left out.
    pub edge_label_index: Vec<Tensor>,
    /// Likewise: float 1 for a target and 0 for a negative.
    pub edge_label: Vec<Tensor>,
    /// For each list, a row for each target: the position of the node that each negative brings in.
    /// Where there is none, it is that of the node which it would have replaced.
    pub negative_index: Vec<Tensor>,
    /// Likewise: false where there is no negative, or where the target rules a shared one out.
    pub negative_mask: Vec<Tensor>,
    /// Likewise: the log of the node's share in the weight of all the nodes of its type that exist
    /// when it is drawn. It is 0 where there is no node, and for [`Targets::candidates`].
    pub negative_log_prob: Vec<Tensor>,
    /// Likewise: whether the node replaces the source. With [`Corrupt::Dst`] there are no such
    /// lists.
    pub negative_is_src: Vec<Tensor>,
    /// For each list that has [`Targets::relations`]: that of each column of `edge_label_index`.
    pub edge_label_type: Vec<Tensor>,
}

impl Graph {
    /// Draws `negatives` for each target, and hides both from the sampler.
    ///
    /// Unless [`Negatives`] says otherwise, a negative keeps its target's source, and its
    /// destination is uniform among the other nodes that the source has no edge of that type to. If
    /// a split held the target out, the other held-out edges count too. With times, it is a node
    /// that exists by the target's time, and only the edges up to that time count.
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
        negatives: impl Into<Negatives>,
        options: &SampleOptions,
    ) -> Result<Links> {
        let key = random::next_key(options.seed).child(NEGATIVES);
        let options = self.with_cutoff(targets, options)?;
        let time = options.time.as_ref().map(|time| time.attribute.as_str());
        let negatives = negatives.into().prepared(self, targets, time)?;
        let like = targets.first().map_or(self.indices(), |targets| &targets.src);
        let checked = targets.iter().map(|targets| self.checked_targets(targets, like, &options));
        let checked = checked.collect::<Result<Vec<_>>>()?;
        let shared_time =
            if negatives.shared && negatives.count > 0 { earliest(&checked)? } else { None };

        let mut lists = Vec::new();
        for (at, targets) in checked.into_iter().enumerate() {
            let list = Listed::new(self, targets, shared_time.as_ref())?;
            let slots = self.fill_slots(&list, &negatives, time, key.child(at as u64))?;
            lists.push(Scored {
                to_hide: self.shared_to_hide(&list, &slots, &options)?,
                list,
                slots,
            });
        }
        let tells_ends = negatives.corrupt != Corrupt::Dst;
        match self.kinds()?.1 {
            Kind::Int => self.lay_out::<i32>(&lists, options, tells_ends, like),
            _ => self.lay_out::<i64>(&lists, options, tells_ends, like),
        }
    }

    /// The options with their time attribute checked, and with the targets' cut-off if they have
    /// one.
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

/// The least time of some checked targets, as a vector, if they have any.
fn earliest(targets: &[Targets<'_>]) -> Result<Option<Tensor>> {
    let times = targets.iter().filter_map(|targets| targets.times.as_ref());
    let times: Vec<_> = times.map(|times| times.f_detach()).collect::<Result<_, _>>()?;
    ensure_one_dtype(&times)?;
    if times.iter().all(|times| times.numel() == 0) {
        return Ok(None);
    }
    Ok(Some(Tensor::f_cat(&times, 0)?.f_min()?.f_reshape([1])?))
}
