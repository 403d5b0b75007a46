//! PinSAGE's neighbours: the nodes that a seed's short walks visit most.

use tch::Tensor;

use super::Route;
use super::options::WalkOptions;
use crate::cpu::walk::{Termination, pinsage};
use crate::cuda::{self, Gpu};
use crate::graph::Graph;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::with_ids;
use crate::runtime::memory::Buffer;
use crate::runtime::random;
use crate::runtime::tensor::{ArgumentInfo, Array, TensorId};

/// The arguments of [`Graph::pinsage_neighbors`].
#[derive(Clone, Copy, Debug)]
pub struct PinSageOptions {
    /// How often a walk runs through the metapath. It visits a node at the end of each time.
    pub num_traversals: i64,
    /// The chance, from 0 to 1, that a walk ends between two traversals.
    pub termination_prob: f64,
    /// Walks from each seed.
    pub num_walks: i64,
    /// The most neighbours that a seed keeps.
    pub k: i64,
    /// Fixes the result, whatever [`set_seed`](crate::set_seed) and torch's generator say.
    pub seed: Option<u64>,
}

/// `(src, dst, counts)`: for each chunk of `num_samples_per_node` values of `src`, the `k` most
/// frequent other than -1, each with the chunk's first `dst`. A tie goes to the larger id.
///
/// ```
/// # use tch::Tensor;
/// let ids = |values: &[i64]| Tensor::from_slice(values);
/// let kept = graphbolt::select_pinsage_neighbors(&ids(&[4, 9, 4, -1]), &ids(&[1; 4]), 4, 1)?;
/// assert_eq!(kept, (ids(&[4]), ids(&[1]), ids(&[2])));
/// # Ok::<(), graphbolt::Error>(())
/// ```
pub fn select_pinsage_neighbors(
    src: &Tensor,
    dst: &Tensor,
    num_samples_per_node: i64,
    k: i64,
) -> Result<(Tensor, Tensor, Tensor)> {
    let (visits, chunk) = (ArgumentInfo::ids("src", src)?, num_samples_per_node);
    let (owners, len) = (ArgumentInfo::vector("dst", dst)?, visits.len());
    owners.ensure_len(len, "values in src")?;
    ensure!(chunk > 0, "num_samples_per_node must be positive, not {chunk}");
    ensure!(
        len.is_multiple_of(chunk as usize),
        "src has {len} values, which is not a multiple of num_samples_per_node = {chunk}"
    );
    let k = kept(k)?;
    if cuda::is_cuda(src) || cuda::is_cuda(dst) {
        cuda::ensure_same_device(("src", src), ("dst", dst))?;
        let kind = visits.id_kind();
        owners.ensure_width(kind)?;
        let (src, seeds) =
            (src.f_to_kind(kind)?, dst.f_slice(0, 0, None, chunk.min(len.max(1) as i64))?);
        let select = |gpu: &Gpu| cuda::walk::most_frequent(gpu, &src, &seeds, chunk as usize, k);
        return Gpu::run_valid(("src", &src), &[], select);
    }
    let (src, dst) = (Array::vector("src", src)?, Array::vector("dst", dst)?);
    let src = src.ids()?;
    with_ids!(|src| tensors(pinsage::select(src, dst.ids_as()?, chunk as usize, k)?))
}

fn kept(k: i64) -> Result<usize> {
    ensure!(k >= 0, "k must be 0 or more, not {k}");
    Ok(k as usize)
}

fn tensors<I: TensorId>([src, dst, counts]: [Buffer<I>; 3]) -> Result<(Tensor, Tensor, Tensor)> {
    Ok((src.into_tensor()?, dst.into_tensor()?, counts.into_tensor()?))
}

impl Graph {
    /// `(neighbours, seeds, visits)`: the most visited nodes of each seed, as
    /// [`select_pinsage_neighbors`] orders them. The walks are counted and not stored.
    ///
    /// `metapath` ends on the node type that it starts from; on a plain graph it is `[0]`.
    ///
    /// ```
    /// use graphbolt::{Graph, GraphOptions, PinSageOptions};
    /// use tch::Tensor;
    ///
    /// let ids = |values: &[i64]| Tensor::from_slice(values);
    /// let ring = Graph::from_edges(&ids(&[0, 1, 2]), &ids(&[1, 2, 0]), GraphOptions::new())?;
    /// let options =
    ///     PinSageOptions { num_traversals: 2, termination_prob: 0., num_walks: 4, k: 5, seed: None };
    /// let kept = ring.pinsage_neighbors(&ids(&[0]), &[0], options)?;
    /// assert_eq!(kept, (ids(&[2, 1]), ids(&[0, 0]), ids(&[4, 4])));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn pinsage_neighbors(
        &self,
        seeds: &Tensor,
        metapath: &[usize],
        options: PinSageOptions,
    ) -> Result<(Tensor, Tensor, Tensor)> {
        let PinSageOptions { num_traversals, termination_prob: chance, num_walks, .. } = options;
        ensure!(num_traversals > 0, "num_traversals must be positive, not {num_traversals}");
        ensure!(num_walks > 0, "num_walks must be positive, not {num_walks}");
        ensure!(
            (0.0..=1.0).contains(&chance),
            "termination_prob must be from 0 to 1, not {chance}"
        );
        self.ensure_connected(metapath)?;
        let period = metapath.len();
        let (from, to) =
            (self.relations[metapath[0]].source, self.relations[metapath[period - 1]].destination);
        let (first, last) = (&self.nodes[from].name, &self.nodes[to].name);
        ensure!(
            from == to,
            "metapath must end on the node type '{first}' that it starts from, not on '{last}'"
        );

        let route = Route {
            cycle: metapath,
            length: period.saturating_mul(num_traversals as usize),
            termination: Termination::Every(period, chance),
            options: &WalkOptions::new(),
        };
        if self.is_for_gpu([seeds]) {
            ArgumentInfo::ids("seeds", seeds)?;
            let (k, kind) = (kept(options.k)?, self.kinds()?.1);
            return self.with_gpu_walker(("seeds", seeds), &route, options.seed, |gpu, walker| {
                let seeds = cuda::select::copy_ids(gpu, seeds, walker.num_starts, kind)?;
                walker.most_visited(gpu, &seeds, (num_walks as usize, period), k)
            });
        }
        match self.is_wide()?.1 {
            true => self.most_visited::<i64>(seeds, &route, options),
            false => self.most_visited::<i32>(seeds, &route, options),
        }
    }

    fn most_visited<I: TensorId>(
        &self,
        seeds: &Tensor,
        route: &Route<'_>,
        options: PinSageOptions,
    ) -> Result<(Tensor, Tensor, Tensor)> {
        let (seeds, k) = (self.starts::<I>("seeds", seeds, route.cycle[0])?, kept(options.k)?);
        let seeds = (&seeds[..], self.relations[route.cycle[0]].num_sources);
        let walks = (options.num_walks as usize, route.cycle.len());
        self.with_walker(route, |walker| {
            tensors(pinsage::neighbors(walker, seeds, walks, k, random::next_key(options.seed))?)
        })
    }
}
