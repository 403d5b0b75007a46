//! What evaluation asks of a graph: whether pairs are edges, and fixed sets of negatives.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::relations::Relations;
use crate::cpu::lookups::{Sources, Strangers};
use crate::cpu::partners::{End, Partners};
use crate::graph::Graph;
use crate::graph::relation::Relation;
use crate::primitives::ids::{self, host_copy};
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::memory::{self, Buffer};
use crate::runtime::random;
use crate::runtime::tensor::{Shared, vector_len};

/// Which edges a pair of nodes is compared with. By default, those of edge type 0.
#[derive(Clone, Debug, Default)]
pub struct LookupOptions {
    pub(crate) edge_type: usize,
    pub(crate) relations: Option<Relations>,
    pub(crate) avoided: Option<(Shared, Shared, Option<Shared>)>,
    pub(crate) replace: bool,
    pub(crate) seed: Option<u64>,
}

impl LookupOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The type of the edges.
    pub fn edge_type(self, edge_type: usize) -> Self {
        Self { edge_type, ..self }
    }

    /// Only the edges whose integer `attribute` is the source's entry in `relations`.
    pub fn relations(self, attribute: impl Into<String>, relations: &Tensor) -> Self {
        Self { relations: Some(Relations::new(attribute.into(), relations)), ..self }
    }

    /// More pairs that are no negatives: in any relation, or each in its own.
    pub fn avoid(self, src: &Tensor, dst: &Tensor, relations: Option<&Tensor>) -> Self {
        Self {
            avoided: Some((Shared::of(src), Shared::of(dst), relations.map(Shared::of))),
            ..self
        }
    }

    /// Whether a source's negatives can repeat.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Fixes the negatives, whatever [`set_seed`](crate::set_seed) and torch's generator say.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    fn partners(&self, edges: &Relation) -> Result<Arc<Partners>> {
        edges.partners_in(self.relations.as_ref().map(|it| it.attribute.as_str()), End::Source)
    }
}

impl Graph {
    /// For each pair, whether there is an edge from `src[i]` to `dst[i]`.
    ///
    /// ```
    /// use graphbolt::{Graph, GraphOptions, LookupOptions};
    /// use tch::Tensor;
    ///
    /// let ids = |values: &[i64]| Tensor::from_slice(values);
    /// let graph = Graph::from_edges(&ids(&[0]), &ids(&[1]), GraphOptions::new())?;
    /// let found = graph.has_edges(&ids(&[0, 1]), &ids(&[1, 0]), &LookupOptions::new())?;
    /// assert_eq!(found, Tensor::from_slice(&[true, false]));
    /// # Ok::<(), graphbolt::Error>(())
    /// ```
    pub fn has_edges(&self, src: &Tensor, dst: &Tensor, options: &LookupOptions) -> Result<Tensor> {
        self.ensure_on_cpu("has_edges", [src, dst])?;
        self.ensure_pairs("the pairs", options.edge_type, src, dst)?;
        let (nodes, relations) = self.checked_sources(src, options)?;
        let partners = options.partners(&self.relations[options.edge_type])?;
        let found = Sources { nodes: &nodes, relations: relations.as_deref() }
            .have_edges(&partners, &host_copy(dst)?)?;
        found.into_shaped(Kind::Bool, &[nodes.len() as i64])
    }

    /// For each source, a row of `count` uniform destinations that make no edge and no self-loop,
    /// padded with -1 if there are too few. An edge that a split held out counts as one.
    ///
    /// A row depends only on the seed, its source, its relation and its position.
    pub fn sample_negatives(
        &self,
        src: &Tensor,
        count: i64,
        options: &LookupOptions,
    ) -> Result<Tensor> {
        self.ensure_on_cpu("sample_negatives", [src])?;
        ensure!(count >= 0, "k must be 0 or more, not {count}");
        let (edges, (nodes, relations)) =
            (self.relation(options.edge_type)?, self.checked_sources(src, options)?);
        memory::ensure_available(nodes.len().saturating_mul(count as usize).saturating_mul(8))?;
        let lists = [edges].into_iter().chain(self.held_out_of(edges));
        let mut linked = lists.map(|edges| options.partners(edges)).collect::<Result<Vec<_>>>()?;
        if let Some((src, dst, of_pairs)) = &options.avoided {
            self.ensure_pairs("avoid", options.edge_type, src, dst)?;
            ensure!(
                of_pairs.is_none() || relations.is_some(),
                "avoid has relations, but the sources have none"
            );
            let of_pairs = of_pairs
                .as_ref()
                .map(|it| Relations::checked_ids("the relations of avoid", it, src.numel()))
                .transpose()?;
            let (src, dst) = (host_copy(src)?, host_copy(dst)?);
            let entry = |at: usize| ([of_pairs.as_ref().map_or(0, |it| it[at]), dst[at]], 0);
            linked.push(Arc::new(Partners::sorted(
                (&src, edges.num_sources),
                entry,
                (of_pairs.is_some(), false),
            )?));
        }
        let strangers = Strangers {
            sources: Sources { nodes: &nodes, relations: relations.as_deref() },
            linked: &Vec::from_iter(linked.iter().map(|it| &**it)),
            num_nodes: edges.num_destinations,
            exclude_loops: edges.source == edges.destination,
            replace: options.replace,
            key: random::next_key(options.seed),
        };
        let shape = [nodes.len() as i64, count];
        match self.is_wide()?.1 {
            true => strangers.draw::<i64>(count as usize)?.into_shaped(Kind::Int64, &shape),
            false => strangers.draw::<i32>(count as usize)?.into_shaped(Kind::Int, &shape),
        }
    }

    /// Checked copies of the sources, and of their relations.
    fn checked_sources(
        &self,
        src: &Tensor,
        options: &LookupOptions,
    ) -> Result<(Buffer<i64>, Option<Buffer<i64>>)> {
        let (edges, count) = (self.relation(options.edge_type)?, vector_len("src", src)?);
        ids::ensure_below("src", src, edges.num_sources, "nodes")
            .map_err(Error::index_as_invalid)?;
        Ok((
            host_copy(src)?,
            options.relations.as_ref().map(|it| it.checked(self, count)).transpose()?,
        ))
    }
}
