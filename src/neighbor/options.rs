//! The options of neighbour sampling, and their checks.

use tch::Tensor;

use crate::cpu::hops::HopOptions;
use crate::cpu::time::Window;
use crate::graph::direction::Direction;
use crate::primitives::draw::DrawOptions;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::tensor::Shared;

/// How neighbours are drawn. The default is uniformly, without replacement.
#[derive(Clone, Debug, Default)]
pub struct SampleOptions {
    pub(crate) replace: bool,
    pub(crate) labor: bool,
    pub(crate) weight: Option<String>,
    pub(crate) seed: Option<u64>,
    pub(crate) disjoint: bool,
    pub(crate) direction: Direction,
    pub(crate) induced: bool,
    pub(crate) edge_scale: bool,
    pub(crate) time: Option<TimeOptions>,
    pub(crate) excluded: Vec<Excluded>,
}

/// Pairs of nodes whose edges of some types are not sampled.
#[derive(Clone, Debug)]
pub(crate) struct Excluded {
    /// At least one. All have the same two node types at their ends.
    pub(crate) edge_types: Vec<usize>,
    pub(crate) src: Shared,
    pub(crate) dst: Shared,
    /// The position of the one seed that each pair is hidden from, unless it is hidden from all.
    pub(crate) seed_index: Option<Shared>,
    /// An attribute of a plain graph, and for each pair the one value of it that an edge must have
    /// to be hidden. They are valid, and on the host.
    pub(crate) relations: Option<(String, Shared)>,
}

impl Excluded {
    /// The far ends of the edges and the ends that are sampled for.
    pub(crate) fn ends(&self, is_outgoing: bool) -> (&Tensor, &Tensor) {
        if is_outgoing { (&self.dst, &self.src) } else { (&self.src, &self.dst) }
    }
}

impl SampleOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether an edge can be drawn more than once.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Whether to use LABOR-0, in which the seeds tend to agree on their neighbours.
    pub fn labor(self, labor: bool) -> Self {
        Self { labor, ..self }
    }

    /// Names the edge attribute of weights: 1-D, bool or floating. Weight 0 is never drawn.
    pub fn weight(self, name: impl Into<String>) -> Self {
        Self { weight: Some(name.into()), ..self }
    }

    /// Fixes the result, whatever [`set_seed`](crate::set_seed) and torch's generator say.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Whether each seed gets a subgraph of its own, with its own copies of the nodes.
    pub fn disjoint(self, disjoint: bool) -> Self {
        Self { disjoint, ..self }
    }

    /// Which edges of a node are drawn from. They are reported as pointing towards it, under the
    /// types that [`Graph::sampled_edge_types`](crate::Graph::sampled_edge_types) lists. Fanouts,
    /// weights, times and exclusions go by the graph's own edges and types.
    pub fn direction(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    /// Whether a subgraph has every edge among its nodes that could have been drawn, and not only
    /// those that were. It runs on the CPU.
    pub fn induced(self, induced: bool) -> Self {
        Self { induced, ..self }
    }

    /// Whether each edge comes with a factor. Over a node's sampled edges, the sum of the factor
    /// times any value is an unbiased estimate of that value's sum over the edges that could have
    /// been drawn. It changes no draw, and runs on the CPU.
    pub fn edge_scale(self, edge_scale: bool) -> Self {
        Self { edge_scale, ..self }
    }

    /// Lets each seed see only what is earlier than its time, at every hop. Implies disjoint,
    /// unless one cut-off serves all seeds.
    pub fn time(self, time: TimeOptions) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Samples as if the graph had no edge of that type from any `src[i]` to `dst[i]`. Calls add
    /// up.
    pub fn exclude(mut self, edge_type: usize, src: &Tensor, dst: &Tensor) -> Self {
        let (src, dst) = (Shared::of(src), Shared::of(dst));
        self.excluded.push(Excluded {
            edge_types: vec![edge_type],
            src,
            dst,
            seed_index: None,
            relations: None,
        });
        self
    }

    /// As [`Self::exclude`], but pair `i` is hidden only from the subgraph of the seed at position
    /// `seeds[i]`. Positions run through the seeds of each node type in turn. Implies disjoint.
    pub fn exclude_for(
        mut self,
        edge_type: usize,
        (src, dst): (&Tensor, &Tensor),
        seeds: &Tensor,
    ) -> Self {
        let (src, dst) = (Shared::of(src), Shared::of(dst));
        let seed_index = Some(Shared::of(seeds));
        self.excluded.push(Excluded {
            edge_types: vec![edge_type],
            src,
            dst,
            seed_index,
            relations: None,
        });
        self
    }

    pub(crate) fn is_disjoint(&self) -> bool {
        self.disjoint
            || self
                .time
                .as_ref()
                .is_some_and(|time| time.cutoff.is_none() || time.hop_time == HopTime::Edge)
            || self.excluded.iter().any(|pairs| pairs.seed_index.is_some())
    }

    pub(crate) fn goes_by_edge_time(&self) -> bool {
        self.time.as_ref().is_some_and(|time| time.hop_time == HopTime::Edge)
    }

    /// Whether a call only counts each row's edges, and reads none but those that it takes.
    pub(crate) fn draws_by_rank(&self) -> bool {
        self.weight.is_none()
            && !self.labor
            && !self.induced
            && !self.edge_scale
            && self.excluded.is_empty()
    }

    /// What the CPU's and the GPU's kernels need to know, once the attributes have been looked up.
    pub(crate) fn for_kernels(&self) -> HopOptions {
        HopOptions {
            replace: self.replace,
            labor: self.labor,
            latest: self.time.as_ref().is_some_and(|time| time.latest),
            disjoint: self.is_disjoint(),
            edge_scale: self.edge_scale,
        }
    }
}

impl TryFrom<&SampleOptions> for DrawOptions {
    type Error = Error;

    /// Fails if an option would be lost.
    fn try_from(options: &SampleOptions) -> Result<Self> {
        let SampleOptions {
            replace,
            labor,
            weight,
            seed,
            disjoint,
            direction,
            induced,
            edge_scale,
            time,
            excluded,
        } = options;
        ensure!(
            !disjoint && time.is_none() && excluded.is_empty(),
            "the options disjoint, time and exclude are for a Graph, not a fused graph"
        );
        ensure!(
            *direction == Direction::In && !induced && !edge_scale,
            "the options direction, induced and edge_scale are for a Graph, not a fused graph"
        );
        Ok(Self { replace: *replace, labor: *labor, weight: weight.clone(), seed: *seed })
    }
}

/// Which edges a seed sees: by default, all those strictly earlier than its time.
///
/// ```
/// use graphbolt::{Graph, GraphOptions, SampleOptions, TimeOptions};
/// use tch::Tensor;
///
/// let ids = |values: &[i64]| Tensor::from_slice(values);
/// let times = GraphOptions::new().edge_attributes([("t".into(), ids(&[30, 10, 20]))].into());
/// let graph = Graph::from_edges(&ids(&[1, 2, 3]), &ids(&[0, 0, 0]), times)?;
/// let before = TimeOptions::new("t").times(&ids(&[30])).latest(true);
/// let batch = graph.sample_subgraph(&ids(&[0]), &[1], &SampleOptions::new().time(before))?;
/// assert_eq!(batch.nodes, ids(&[0, 3]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TimeOptions {
    pub(crate) attribute: String,
    /// The seeds' times, by node type. It is empty if none were given.
    pub(crate) seed_times: Vec<Option<Shared>>,
    /// One time for all seeds, in place of `seed_times`.
    pub(crate) cutoff: Option<Shared>,
    pub(crate) latest: bool,
    pub(crate) window: Option<Window>,
    pub(crate) hop_time: HopTime,
}

/// The time that a later hop goes by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HopTime {
    /// That of the seed.
    #[default]
    Seed,
    /// That of the edge which led to the node. A batch then has a copy of a node for each edge that
    /// reaches it, and is disjoint. It runs on the CPU.
    Edge,
}

impl TimeOptions {
    /// An edge is seen once both its `attribute` and its source's are past. An edge type that lacks
    /// the attribute takes it from a dated type that it mirrors, if there is one. A seed's time is
    /// its own `attribute`, unless times are given.
    pub fn new(attribute: impl Into<String>) -> Self {
        let attribute = attribute.into();
        let (seed_times, cutoff, window, hop_time) = Default::default();
        Self { attribute, seed_times, cutoff, latest: false, window, hop_time }
    }

    /// A time for each seed of a plain graph; or, on any graph, a 0-D cut-off for all seeds.
    pub fn times(self, times: &Tensor) -> Self {
        self.typed_times(&[Some(times)])
    }

    /// For each node type, a time for each seed or a 0-D one for all of them. If all that are given
    /// are 0-D and equal, they are a cut-off for the seeds of every type.
    pub fn typed_times(self, times: &[Option<&Tensor>]) -> Self {
        match common_cutoff(times.iter().flatten().copied()) {
            Some(cutoff) => {
                Self { seed_times: Vec::new(), cutoff: Some(Shared::of(cutoff)), ..self }
            }
            None => {
                let seed_times = times.iter().map(|times| times.map(Shared::of)).collect();
                Self { seed_times, cutoff: None, ..self }
            }
        }
    }

    /// Whether a hop takes the latest edges instead of random ones. A higher id breaks a tie.
    pub fn latest(self, latest: bool) -> Self {
        Self { latest, ..self }
    }

    /// Whose time the hops after the first go by.
    pub fn hop_time(self, hop_time: HopTime) -> Self {
        Self { hop_time, ..self }
    }

    /// Hides what is more than `window` before the seed's time.
    pub fn window(self, window: f64) -> Self {
        Self { window: Some(Window::Real(window)), ..self }
    }

    /// As [`Self::window`], and exact for lengths that a float would round.
    pub fn integer_window(self, window: u64) -> Self {
        Self { window: Some(Window::Whole(window)), ..self }
    }
}

pub(crate) fn is_scalar(tensor: &Tensor) -> bool {
    crate::runtime::torch::layout_of(tensor).is_ok_and(|layout| layout.dense && layout.rank == 0)
}

/// The value of `times`, if there are some and all are 0-D and equal.
pub(crate) fn common_cutoff<'a>(mut times: impl Iterator<Item = &'a Tensor>) -> Option<&'a Tensor> {
    let first = times.next().filter(|first| is_scalar(first))?;
    times.all(|other| is_scalar(other) && first.f_equal(other).unwrap_or(false)).then_some(first)
}
