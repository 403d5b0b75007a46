//! Link prediction: from target edges to the seeds, labels and options of a batch that cannot
//! see them.

use tch::{Kind, Tensor};

use super::Graph;
use crate::cpu::corrupt::{Corruption, Linked};
use crate::cpu::rng::Key;
use crate::cuda::{self, Gpu};
use crate::error::{ensure, error};
use crate::tensor::{self, Array, Shared, TensorId};
use crate::{Result, SampleOptions, ids, memory, random, torch, unique_and_compact};

/// The child of a call's key that draws negatives. Hops take the first few.
const NEGATIVES: u64 = u64::MAX / 2;

/// Edges of one type to be predicted. They need not be in the graph.
#[derive(Clone, Debug)]
pub struct Targets<'a> {
    edge_type: usize,
    src: Shared,
    dst: Shared,
    times: Option<Shared>,
    reverse_types: Option<Vec<usize>>,
    known: Option<&'a Graph>,
}

impl<'a> Targets<'a> {
    /// The edges from `src[i]` to `dst[i]`. A plain graph's edge type is 0.
    pub fn new(edge_type: usize, src: &Tensor, dst: &Tensor) -> Self {
        let (src, dst) = (Shared::of(src), Shared::of(dst));
        Self { edge_type, src, dst, times: None, reverse_types: None, known: None }
    }

    /// When each edge is asked about, for temporal sampling.
    pub fn times(self, times: &Tensor) -> Self {
        Self { times: Some(Shared::of(times)), ..self }
    }

    /// The only other edge types that lose the targets. By default, all between the same node types do.
    pub fn reverse_types(self, edge_types: &[usize]) -> Self {
        Self { reverse_types: Some(edge_types.to_vec()), ..self }
    }

    /// A plain graph of more pairs that must not be negatives, such as the held-out edges.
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
    /// The options given, with the targets excluded and the seeds' times filled in.
    pub options: SampleOptions,
    /// For each of the targets' lists, two rows of positions in the seeds, and so in the batch's
    /// nodes. The targets come first, then the negatives of the first target, and so on.
    pub edge_label_index: Vec<Tensor>,
    /// Likewise: float 1 for a target and 0 for a negative.
    pub edge_label: Vec<Tensor>,
}

impl Graph {
    /// Draws `negatives` for each target, and hides the targets from the sampler.
    ///
    /// A negative keeps its target's source. Its destination is uniform among the other nodes that
    /// the source has no edge of that type to. Every edge between a target's two nodes is hidden,
    /// in its own type and in the reverse types, except in a type whose edges have times: there
    /// the target's time hides it, and the pair's earlier edges stay.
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
        let (mut options, key) = (options.clone(), random::next_key(options.seed).child(NEGATIVES));
        let kind = self.relations[0].indices.f_kind()?;
        let like = targets.first().map_or(self.indices(), |targets| &targets.src);
        let mut ends = Ends::new(self.nodes.len(), torch::empty_beside(like, 0, kind)?);
        let mut places = Vec::new();
        for (at, targets) in targets.iter().enumerate() {
            self.ensure_pairs("the target edges", targets.edge_type, &targets.src, &targets.dst)?;
            for ids in [&targets.src, &targets.dst].into_iter().chain(&targets.times) {
                cuda::ensure_same_device(
                    ("the targets' sources", like),
                    ("their other tensors", ids),
                )?;
            }
            let (src, dst) = (targets.src.f_to_kind(kind)?, targets.dst.f_to_kind(kind)?);
            memory::ensure_available(src.numel().saturating_mul(negatives).saturating_mul(64))?;
            targets
                .known
                .map_or(Ok(()), |known| known.ensure_plain("the known pairs need a plain one"))?;
            let key = key.child(at as u64);
            let drawn = match kind {
                _ if self.is_for_gpu([like]) => {
                    self.corrupt_on_gpu(targets, (&src, &dst), negatives, key)?
                }
                Kind::Int => self.corrupt::<i32>(targets, (&src, &dst), negatives, key)?,
                _ => self.corrupt::<i64>(targets, (&src, &dst), negatives, key)?,
            };
            options = self.hide(targets, options)?;

            let (edges, times) =
                (&self.relations[targets.edge_type], targets.checked_times(&options)?);
            let repeated = times.map(|times| repeat(times, negatives)).transpose()?;
            let first = ends.push(edges.source, src, times.map(Tensor::shallow_clone));
            let second = ends.push(edges.destination, dst, times.map(Tensor::shallow_clone));
            ends.push(edges.destination, drawn, repeated);
            places.push((edges, first as i64, second as i64, targets.src.numel() as i64));
        }

        let (seeds, positions) = ends.seeds(options.is_disjoint())?;
        if let Some(time) = &mut options.time {
            time.seeds = ends.times()?;
        }
        let (mut edge_label_index, mut edge_label) = (Vec::new(), Vec::new());
        for (edges, first, second, count) in places {
            let sources = positions[edges.source].f_narrow(0, first, count)?;
            let sources = Tensor::f_cat(&[&sources, &repeat(&sources, negatives)?], 0)?;
            let total = sources.numel() as i64;
            let destinations = positions[edges.destination].f_narrow(0, second, total)?;
            let order = ids::range_beside(&sources, 0..total as usize, Kind::Int64)?;
            edge_label.push(order.f_lt(count)?.f_to_kind(Kind::Float)?);
            edge_label_index.push(Tensor::f_stack(&[sources, destinations], 0)?);
        }
        Ok(Links { seeds, options, edge_label_index, edge_label })
    }

    /// The edge types that lose `edge_type`'s pairs, and those that lose them reversed. Without
    /// `given` reverse types, that is all that can hold them: in a type that kept one direction, an
    /// edge with no mirror would mark a target.
    pub(super) fn hiding_types(
        &self,
        edge_type: usize,
        given: Option<&[usize]>,
    ) -> Result<[Vec<usize>; 2]> {
        let (edges, ends) = (self.relation(edge_type)?, self.ends());
        let is_parallel = |&at: &usize| ends[at] == ends[edge_type];
        let is_opposite = |&at: &usize| ends[at] == (edges.destination, edges.source);
        let Some(given) = given else {
            let all = || 0..ends.len();
            return Ok([all().filter(is_parallel).collect(), all().filter(is_opposite).collect()]);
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

    fn hide(&self, targets: &Targets<'_>, mut options: SampleOptions) -> Result<SampleOptions> {
        let (src, dst) = (&*targets.src, &*targets.dst);
        let [same, reverses] =
            self.hiding_types(targets.edge_type, targets.reverse_types.as_deref())?;
        let reverses = reverses.into_iter().map(|edge_type| (edge_type, dst, src));
        for (edge_type, src, dst) in reverses.chain(same.into_iter().map(|at| (at, src, dst))) {
            let attributes = &self.relations[edge_type].attributes;
            if !options.time.as_ref().is_some_and(|time| attributes.contains_key(&time.attribute)) {
                options = options.exclude(edge_type, src, dst);
            }
        }
        Ok(options)
    }

    fn corrupt_on_gpu(
        &self,
        targets: &Targets<'_>,
        (src, dst): (&Tensor, &Tensor),
        count: usize,
        key: Key,
    ) -> Result<Tensor> {
        let edges = &self.relations[targets.edge_type];
        let draw = |gpu: &Gpu| {
            if count == 0 {
                return gpu.empty(0, src.f_kind()?);
            }
            let known =
                targets.known.map(|known| known.relations[0].out_edges_for_gpu()).transpose()?;
            let corruption = cuda::negative::Corruption {
                edges: &*edges.out_edges_for_gpu()?,
                known: known.as_deref(),
                num_destinations: edges.num_destinations,
                exclude_loops: edges.source == edges.destination,
                key,
            };
            corruption.draw(gpu, src, dst, count)
        };
        let known = targets.known.map(|known| ("the known pairs", known.indices()));
        let graphs: Vec<_> = known.into_iter().chain([("the graph", self.indices())]).collect();
        Gpu::run_valid(("the targets", src), &graphs, draw)
    }

    fn corrupt<I: TensorId>(
        &self,
        targets: &Targets<'_>,
        (src, dst): (&Tensor, &Tensor),
        count: usize,
        key: Key,
    ) -> Result<Tensor> {
        let edges = &self.relations[targets.edge_type];
        let mut views = vec![edges.view(None)?];
        if let Some(known) = targets.known {
            views.push(known.relations[0].view(None)?);
        }
        let linked = views
            .iter()
            .map(|view| Ok(Linked { indptr: view.indptr.ids()?, indices: view.indices.ids()? }));
        let corruption = Corruption {
            linked: &linked.collect::<Result<Vec<_>>>()?,
            num_destinations: edges.num_destinations,
            exclude_loops: edges.source == edges.destination,
            key,
        };
        let (src, dst) = (Array::vector("src", src)?, Array::vector("dst", dst)?);
        corruption.draw::<I>(src.ids_as()?, dst.ids_as()?, count)?.into_tensor()
    }
}

impl Targets<'_> {
    fn checked_times(&self, options: &SampleOptions) -> Result<Option<&Tensor>> {
        match (&self.times, &options.time) {
            (None, None) => Ok(None),
            (Some(times), Some(_)) => {
                let (len, count) = (tensor::vector_len("times", times)?, self.src.numel());
                ensure!(len == count, "times has {len} elements, but there are {count} targets");
                Ok(Some(times))
            }
            (None, Some(_)) => Err(error!("give times, one for each target edge")),
            (Some(_), None) => Err(error!("times are given, but no attribute is named as time")),
        }
    }
}

/// Each value `count` times in a row.
fn repeat(values: &Tensor, count: usize) -> Result<Tensor> {
    let count = if values.numel() == 0 { 0 } else { count as i64 };
    Ok(values
        .f_unsqueeze(1)?
        .f_expand([-1, count], false)?
        .f_reshape([values.numel() as i64 * count])?)
}

/// For each node type, the ends of all the pairs, with their times if they have any.
struct Ends {
    nodes: Vec<Vec<Tensor>>,
    times: Vec<Vec<Tensor>>,
}

impl Ends {
    /// `empty` has the dtype of the ids.
    fn new(types: usize, empty: Tensor) -> Self {
        let nodes = (0..types).map(|_| vec![empty.shallow_clone()]).collect();
        Self { nodes, times: (0..types).map(|_| Vec::new()).collect() }
    }

    /// Returns where `nodes` start among those of their type.
    fn push(&mut self, node_type: usize, nodes: Tensor, times: Option<Tensor>) -> usize {
        let start = self.nodes[node_type].iter().map(Tensor::numel).sum();
        self.nodes[node_type].push(nodes);
        self.times[node_type].extend(times);
        start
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
