//! Neighbour sampling through `cuda/hops.rs`.

use tch::{Kind, Tensor};

use super::options::Excluded;
use super::request::Request;
use super::results::{Neighbors, TypedBlocks, TypedSubgraph, layers};
use crate::cpu::hops::Frontier;
use crate::cuda::hops::{Hops, Sampling};
use crate::cuda::rows::{Selection, Taken};
use crate::cuda::{self, Gpu, on_host};
use crate::graph::relation::Relation;
use crate::primitives::ids;
use crate::primitives::select::select_valid;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::random;
use crate::runtime::tensor::ArgumentInfo;

/// A relation's excluded pairs, each as `destination * num_sources + source`.
#[derive(Default)]
struct PairNumbers {
    /// Those hidden from all seeds, ascending.
    shared: Option<Tensor>,
    /// Those hidden from one seed, and that seed: by seed and then ascending.
    own: Option<(Tensor, Tensor)>,
}

impl PairNumbers {
    fn new(
        gpu: &Gpu,
        edges: &Relation,
        lists: &[(&Excluded, bool)],
        num_seeds: usize,
    ) -> Result<Self> {
        let checked = |ids, count| cuda::select::copy_ids(gpu, ids, count, Kind::Int64);
        let (mut shared, mut own, mut seed_index) = (Vec::new(), Vec::new(), Vec::new());
        for (pairs, is_outgoing) in lists.iter().filter(|it| it.0.src.numel() > 0) {
            ensure!(
                edges.is_outgoing.is_none(),
                "on a GPU, direction 'both' cannot hide edges within one node type: sample on the \
                 CPU, or build the graph with its edges both ways"
            );
            let ((src, dst), seeds) = (pairs.ends(*is_outgoing), &pairs.seed_index);
            edges.num_pairs("exclude any on a GPU")?;
            let numbers = checked(dst, edges.num_destinations)?
                .f_mul_scalar(edges.num_sources as i64)?
                .f_add(&checked(src, edges.num_sources)?)?;
            match seeds {
                None => shared.push(numbers),
                Some(seeds) => {
                    own.push(numbers);
                    seed_index.push(checked(seeds, num_seeds)?);
                }
            }
        }
        let mut numbers = Self::default();
        if !shared.is_empty() {
            numbers.shared = Some(Tensor::f_cat(&shared, 0)?.f_sort(0, false)?.0);
        }
        if !own.is_empty() {
            let (own, order) = Tensor::f_cat(&own, 0)?.f_sort(0, false)?;
            let seed_index = select_valid(&Tensor::f_cat(&seed_index, 0)?, &order, true)?;
            let (seed_index, order) = seed_index.f_sort_stable(true, 0, false)?;
            numbers.own = Some((select_valid(&own, &order, true)?, seed_index));
        }
        Ok(numbers)
    }
}

impl Request<'_> {
    pub(crate) fn is_for_gpu(&self) -> bool {
        self.graph.is_for_gpu(self.seeds.iter().flatten().copied())
    }

    /// Calls `run` with the request as kernels take it.
    fn on_gpu<T>(&self, run: impl FnOnce(&Sampling<'_>) -> Result<T>) -> Result<T> {
        let (graph, options) = (self.graph, self.options);
        let given = || self.seeds.iter().enumerate().filter_map(|(at, ids)| Some((at, (*ids)?)));
        given().try_for_each(|(_, seeds)| ArgumentInfo::ids("seeds", seeds).map(drop))?;
        let leader = ("seeds", given().next().map_or(graph.indices(), |(_, seeds)| seeds));
        let others = given().map(|(_, seeds)| ("the other seeds", seeds));
        let pairs = options
            .excluded
            .iter()
            .flat_map(|it| [&it.src, &it.dst].into_iter().chain(&it.seed_index));
        for ids in others.chain(pairs.map(|ids| ("the edges to exclude", &**ids))) {
            cuda::ensure_same_device(leader, ids)?;
        }

        let sample = |gpu: &Gpu| {
            self.checks.iter().try_for_each(|check| gpu.flag_if(&check.0))?;
            let (lists, num_seeds) = (self.excluded_lists(), self.num_seeds()?);
            let excluded = (0..self.relations.len()).map(|at| {
                let lists = lists.get(at).into_iter().flatten();
                let lists: Vec<_> =
                    lists.map(|&(list, way)| (&options.excluded[list], way)).collect();
                PairNumbers::new(gpu, self.relation(at), &lists, num_seeds)
            });
            let excluded: Vec<_> = excluded.collect::<Result<_>>()?;
            let mut relations = Vec::new();
            for (at, excluded) in excluded.iter().enumerate() {
                let edges = self.relation(at);
                edges.ensure_valid()?;
                let late_sources = self.timed(at).and_then(|timed| timed.late_sources.as_ref());
                let (keys, ends) = late_sources.map(|(nodes, ends)| (&*nodes.keys, ends)).unzip();
                let selection = Selection {
                    times: [ends, keys, None],
                    edge_ids: edges.edge_ids.as_deref(),
                    weights: edges.checked_weights(options.weight.as_deref())?,
                    period: self.timed(at).map(|timed| (&*timed.timeline.keys, &timed.bounds)),
                    end_times: self.timed(at).and_then(|timed| timed.timeline.end_keys.as_deref()),
                    excluded: excluded.shared.as_ref(),
                    own_excluded: excluded.own.as_ref().map(|(pairs, seeds)| (pairs, seeds)),
                    num_sources: edges.num_sources,
                    ..Selection::everything(&edges.indptr, &edges.indices)
                };
                relations.push((selection, edges.source, edges.destination));
            }
            run(&Sampling {
                gpu,
                relations,
                num_nodes: graph.nodes.iter().map(|nodes| nodes.count).collect(),
                kinds: graph.kinds()?,
                options: options.for_kernels(),
                key: random::next_key(options.seed),
            })
        };
        let explain = || {
            self.ensure_excluded()?;
            given().try_for_each(|(at, seeds)| {
                let checked =
                    ids::ensure_below("seeds", &on_host(seeds)?, graph.nodes[at].count, "nodes");
                checked.map_err(|error| graph.about_nodes(at, error))
            })?;
            self.ensure_times()?;
            self.ensure_weights()
        };
        Gpu::run(leader, &[("the graph", graph.indices())], sample, explain)
    }

    pub(crate) fn neighbors_on_gpu(&self, fanouts: &[usize]) -> Result<Vec<Neighbors>> {
        let taken = self.on_gpu(|sampling| sampling.neighbors(self.seeds, fanouts))?;
        Ok(taken.into_iter().map(named).collect())
    }

    fn hops_on_gpu(&self, fanouts: &[Vec<usize>], frontier: Frontier) -> Result<Hops> {
        let hops = self.on_gpu(|sampling| sampling.hops(self.seeds, fanouts, frontier));
        hops.map_err(Error::index_as_invalid)
    }

    pub(crate) fn blocks_on_gpu(&self, fanouts: &[Vec<usize>]) -> Result<TypedBlocks> {
        let Hops { nodes, seed_index, num_visited, edges } =
            self.hops_on_gpu(fanouts, Frontier::All)?;
        let blocks = layers(&self.ends(), edges, &num_visited, |taken| Ok(named(taken)))?;
        Ok(TypedBlocks { nodes, blocks, seed_index })
    }

    pub(crate) fn subgraph_on_gpu(&self, fanouts: &[Vec<usize>]) -> Result<TypedSubgraph> {
        let Hops { nodes, seed_index, num_visited, edges } =
            self.hops_on_gpu(fanouts, Frontier::New)?;
        let mut batch = TypedSubgraph::around(nodes, seed_index, &num_visited);
        for relation in 0..self.relations.len() {
            let hops = || edges.iter().map(|hop| &hop[relation]);
            let ends = hops().map(|hop| &hop.indices).chain(hops().flat_map(|hop| &hop.rows));
            let ids = Tensor::f_cat(&hops().map(|hop| &hop.ids).collect::<Vec<_>>(), 0)?;
            let ends = Tensor::f_cat(&ends.collect::<Vec<_>>(), 0)?;
            batch.edge_index.push(ends.f_view([2, ids.numel() as i64])?);
            batch.edge_ids.push(ids);
            batch.num_sampled_edges.push(hops().map(|hop| hop.ids.numel() as i64).collect());
        }
        Ok(batch)
    }
}

fn named(Taken { indptr, indices, ids, .. }: Taken) -> Neighbors {
    Neighbors { indptr, indices, edge_ids: ids, edge_scale: None }
}
