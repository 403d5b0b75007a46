//! Making one batch: sampling, gathering the features, and moving both to their device.

use std::sync::Arc;

use tch::{Kind, Tensor};

use super::features::{Rows, Table};
use super::inputs::Seeds;
use super::options::BatchOptions;
use crate::cuda;
use crate::graph::{Graph, typed};
use crate::neighbor::options::SampleOptions;
use crate::neighbor::results::{TypedBlocks, TypedSubgraph};
use crate::runtime::error::Result;
use crate::runtime::tensor::{Array, Shared};
use crate::runtime::torch;

/// The nodes and edges of a [`Batch`].
#[derive(Debug)]
pub enum Hops {
    /// In DGL's scheme, if [`BatchOptions::blocks`] asks for it.
    Blocks(TypedBlocks),
    /// In PyG's scheme.
    Subgraph(TypedSubgraph),
}

/// What a [`Loader`](crate::Loader) yields. Its positions are int64, whatever the graph's width.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The sampled nodes and edges.
    pub hops: Hops,
    /// For each list of the loader's seeds or targets, the positions of those in this batch.
    pub input_ids: Vec<Tensor>,
    /// For each list of targets, as [`Links::edge_label_index`](crate::Links::edge_label_index).
    pub edge_label_index: Vec<Tensor>,
    /// For each list of targets, as [`Links::edge_label`](crate::Links::edge_label).
    pub edge_label: Vec<Tensor>,
    /// For each list of targets, as [`Links::negative_index`](crate::Links::negative_index).
    pub negative_index: Vec<Tensor>,
    /// For each list of targets, as [`Links::negative_mask`](crate::Links::negative_mask).
    pub negative_mask: Vec<Tensor>,
    /// For each list of targets, as [`Links::negative_log_prob`](crate::Links::negative_log_prob).
    pub negative_log_prob: Vec<Tensor>,
    /// For each list of targets, as [`Links::negative_is_src`](crate::Links::negative_is_src).
    pub negative_is_src: Vec<Tensor>,
    /// As [`Links::edge_label_type`](crate::Links::edge_label_type).
    pub edge_label_type: Vec<Tensor>,
    /// For each table in the order that they were added: its rows for the batch's nodes or edges.
    /// That is one tensor, except that blocks have the rows of their edges by layer.
    pub features: Vec<Vec<Tensor>>,
}

/// All that a loader's batches have in common.
#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    pub(crate) graph: Arc<Graph>,
    pub(crate) fanouts: Vec<Vec<i64>>,
    pub(crate) sampling: SampleOptions,
    pub(crate) blocks: bool,
    pub(crate) tables: Vec<Table>,
    /// A tensor on the device that samples. By default, it is that of the inputs.
    pub(crate) sampled_on: Option<Shared>,
    /// A tensor on the device that the batches go to. By default, they stay where they are made.
    pub(crate) device: Option<Shared>,
}

/// A batch that may still lack the rows of some tables.
pub(crate) struct Made {
    pub(crate) batch: Batch,
    /// For each table, the ids of the batch's rows, on the device that sampled them.
    pub(crate) ids: Vec<Vec<Tensor>>,
}

impl Recipe {
    pub(crate) fn new(
        graph: Arc<Graph>,
        fanouts: Vec<Vec<i64>>,
        options: &BatchOptions,
    ) -> Result<Self> {
        graph.hop_fanouts(&fanouts)?;
        let (sampling, blocks) = (options.sampling.clone(), options.blocks);
        let tables = Vec::new();
        Ok(Self { graph, fanouts, sampling, blocks, tables, sampled_on: None, device: None })
    }

    /// The graph's edge type whose edges a batch has under `edge_type`.
    pub(crate) fn own_edge_type(&self, edge_type: usize) -> Result<usize> {
        if edge_type < self.graph.relations.len() {
            return Ok(edge_type);
        }
        Ok(typed(&self.graph.followed(self.sampling.direction), edge_type, "edge")?.edge_type)
    }

    /// Samples, and gathers from the tables that `is_wanted` says to.
    pub(crate) fn make(&self, seeds: Seeds, is_wanted: impl Fn(usize) -> bool) -> Result<Made> {
        let (graph, nodes) = (&self.graph, Vec::from_iter(seeds.nodes.iter().map(Option::as_ref)));
        let (fanouts, options) = (&self.fanouts, &seeds.options);
        let hops = match self.blocks {
            true => Hops::Blocks(graph.typed_sample_blocks(&nodes, fanouts, options)?),
            false => Hops::Subgraph(graph.typed_sample_subgraph(&nodes, fanouts, options)?),
        };
        self.finish(seeds, hops, is_wanted)
    }

    /// As [`Self::make`], for `hops` that have been sampled.
    pub(crate) fn finish(
        &self,
        Seeds { input_ids, links, .. }: Seeds,
        hops: Hops,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<Made> {
        let ids: Vec<_> = self.tables.iter().map(|table| hops.ids(table.rows)).collect();
        let gather = |(at, ids): (usize, &Vec<Tensor>)| match is_wanted(at) {
            true => self.gather(&self.tables[at], ids),
            false => self.tables[at].request(ids).map(|()| Vec::new()),
        };
        let features = ids.iter().enumerate().map(gather).collect::<Result<_>>()?;

        let mut batch = Batch {
            hops,
            input_ids,
            edge_label_index: links.edge_label_index,
            edge_label: links.edge_label,
            negative_index: links.negative_index,
            negative_mask: links.negative_mask,
            negative_log_prob: links.negative_log_prob,
            negative_is_src: links.negative_is_src,
            edge_label_type: links.edge_label_type,
            features,
        };
        let (positions, others) = batch.fields();
        for tensor in positions {
            *tensor = self.moved(&widened(tensor)?)?;
        }
        for tensor in others {
            *tensor = self.moved(tensor)?;
        }
        Ok(Made { batch, ids })
    }

    /// Some lists of rows of a table, on the batches' device.
    pub(crate) fn gather(&self, table: &Table, ids: &[Tensor]) -> Result<Vec<Tensor>> {
        let rows = |ids: &Tensor| match &table.values {
            Some(_) => self.moved(&table.take(ids)?),
            None => Ok(ids.shallow_clone()),
        };
        ids.iter().map(rows).collect()
    }

    fn moved(&self, tensor: &Tensor) -> Result<Tensor> {
        match &self.device {
            Some(like) if !torch::same_device(tensor, like) => {
                // From pageable memory, a copy would wait for all the stream's earlier work.
                let layout = torch::layout_of(tensor)?;
                match layout.on_cpu && cuda::is_cuda(like) && !torch::needs_grad(tensor)? {
                    true => torch::moved_beside(&torch::pinned(tensor)?, like, true),
                    false => torch::moved_beside(tensor, like, false),
                }
            }
            _ => Ok(tensor.shallow_clone()),
        }
    }

    /// A tensor on each GPU that receives the batches or samples them. The last one samples.
    pub(crate) fn gpus(&self) -> Vec<Shared> {
        let sampler = self.sampled_on.as_deref().unwrap_or(self.graph.indices());
        let mut gpus = Vec::from_iter(self.device.iter().cloned().chain([Shared::of(sampler)]));
        gpus.retain(|it| cuda::is_cuda(it));
        gpus.dedup_by(|a, b| torch::same_device(a, b));
        gpus
    }

    /// Numbers that change when the weights or the times that sampling reads are written to.
    pub(crate) fn write_counts(&self) -> Result<Vec<i64>> {
        let time = self.sampling.time.as_ref().map(|time| &*time.attribute);
        self.graph
            .write_counts(&Vec::from_iter(time.into_iter().chain(self.sampling.weight.as_deref())))
    }
}

/// Positions index a model's tensors, and torch's scatter ops take only int64 for that.
fn widened(positions: &Tensor) -> Result<Tensor> {
    if positions.f_kind()? == Kind::Int64 || cuda::is_cuda(positions) {
        return Ok(positions.f_to_kind(Kind::Int64)?);
    }
    let wide = Array::new("positions", positions)?.ids()?.convert::<i64>()?;
    wide.into_shaped(Kind::Int64, &positions.size())
}

impl Hops {
    fn ids(&self, rows: Rows) -> Vec<Tensor> {
        let ids = match (self, rows) {
            (Self::Blocks(it), Rows::Nodes(at)) => vec![&it.nodes[at]],
            (Self::Subgraph(it), Rows::Nodes(at)) => vec![&it.nodes[at]],
            (Self::Subgraph(it), Rows::Edges(at)) => vec![&it.edge_ids[at]],
            (Self::Blocks(it), Rows::Edges(at)) => {
                it.blocks.iter().map(|layer| &layer[at].edge_ids).collect()
            }
        };
        ids.into_iter().map(Tensor::shallow_clone).collect()
    }
}

impl Made {
    /// Gives the tensors, which another stream has made, to the current one.
    pub(crate) fn record_stream(&mut self) -> Result<()> {
        let (positions, others) = self.batch.fields();
        positions.into_iter().chain(others).try_for_each(|it| torch::record_stream(it))?;
        self.batch.features.iter().chain(&self.ids).flatten().try_for_each(torch::record_stream)
    }
}

impl Batch {
    /// The tensors that hold positions in the batch's nodes, and all the others but the features.
    fn fields(&mut self) -> (Vec<&mut Tensor>, Vec<&mut Tensor>) {
        let mut positions = Vec::from_iter(&mut self.edge_label_index);
        let mut others = Vec::from_iter(self.input_ids.iter_mut().chain(&mut self.edge_label));
        positions.extend(&mut self.negative_index);
        others.extend(self.negative_mask.iter_mut().chain(&mut self.negative_log_prob));
        others.extend(self.negative_is_src.iter_mut().chain(&mut self.edge_label_type));
        match &mut self.hops {
            Hops::Subgraph(it) => {
                positions
                    .extend(it.edge_index.iter_mut().chain(it.seed_index.iter_mut().flatten()));
                others.extend(it.nodes.iter_mut().chain(&mut it.edge_ids));
                others.extend(it.edge_scale.iter_mut().flatten());
            }
            Hops::Blocks(it) => {
                positions.extend(it.seed_index.iter_mut().flatten());
                others.extend(&mut it.nodes);
                for block in it.blocks.iter_mut().flatten() {
                    positions.extend([&mut block.indptr, &mut block.indices]);
                    others.extend([&mut block.edge_ids].into_iter().chain(&mut block.edge_scale));
                }
            }
        }
        (positions, others)
    }
}
