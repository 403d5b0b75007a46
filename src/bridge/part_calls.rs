//! The schemas of histories, walks and loaders on a `torch.classes.graphbolt.GraphPart`.

use std::sync::Arc;

use tch::Tensor;

use super::batches::Running;
use super::callback::Callback;
use super::links::{Listed, TARGETS, bare_targets, targets};
use super::negatives::{NEGATIVES, Wanted};
use super::options::OPTIONS;
use super::parts::CLASS;
use super::registry::{Arguments, FromArguments, Registry};
use super::sample::{Fanouts, Seeds, borrow};
use super::temporal::{HistoryOptions, REST, flat_histories};
use crate::distributed::Part;
use crate::loader::inputs::Inputs;
use crate::loader::options::BatchOptions;
use crate::neighbor::options::SampleOptions;
use crate::runtime::error::{Result, ensure, error};
use crate::runtime::tensor;
use crate::walk::options::WalkOptions;

type This = Arc<Part>;

pub(super) fn register(registry: &mut Registry) {
    registry.method(
        CLASS,
        &format!(
            "sample_history(int callback, Tensor?[] nodes, Tensor?[] times, {REST}) \
             -> ((Tensor[], Tensor[], Tensor[], Tensor[], Tensor[]))"
        ),
        |part: This,
         link: Callback,
         nodes: Seeds,
         times,
         fanouts: Vec<i64>,
         options: HistoryOptions| {
            part.sample_history(&link, &borrow(&nodes), &fanouts, &options.at(times))
                .map(flat_histories)
        },
    );
    registry.method(
        CLASS,
        &format!(
            "random_walk_with(int callback, Tensor starts, int? length, int[]? metapath=None, \
             {OPTIONS}) -> ((Tensor, Tensor, Tensor))"
        ),
        |part: This,
         link: Callback,
         starts: Tensor,
         length: Option<i64>,
         metapath: Option<Vec<usize>>,
         options: WalkOptions| {
            let walks = match (metapath, length) {
                (Some(metapath), _) => part.metapath_walk(&link, &starts, &metapath, &options)?,
                (None, Some(length)) => part.random_walk(&link, &starts, length, &options)?,
                (None, None) => return Err(error!("give the walks' length, or a metapath")),
            };
            Ok((walks.nodes, walks.edge_ids, walks.node_types))
        },
    );
    loaders(registry);
}

/// The arguments [`BATCH`].
struct Making {
    fanouts: Fanouts,
    options: BatchOptions,
    edge_features: Vec<(usize, String)>,
    positions: Vec<Tensor>,
    seed: u64,
}

/// `positions` has those of the batch's inputs, for each list of them.
const BATCH: &str = "int[][] fanouts, Dict(str, Any)? options, bool blocks, \
                     (int, str)[] edge_features, Tensor[] positions, int seed";

impl FromArguments for Making {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        let fanouts = arguments.next()?;
        let options = BatchOptions::new(1).sampling(arguments.next()?).blocks(arguments.next()?);
        let edge_features = arguments.next()?;
        Ok(Self {
            fanouts,
            options,
            edge_features,
            positions: arguments.next()?,
            seed: arguments.next()?,
        })
    }
}

impl Making {
    fn batch(self, part: &Part, link: &Callback, inputs: &Inputs) -> Result<Running> {
        part.batch(
            link,
            (inputs, self.positions, self.seed),
            &self.fanouts,
            (&self.options, &self.edge_features),
        )
        .map(Running::of)
    }
}

fn loaders(registry: &mut Registry) {
    // Each of these two gives an epoch of one batch, which is already made.
    registry.op(
        &format!(
            "_node_batch($GraphPart part, int callback, {BATCH}, (int, Tensor)[] seeds) -> $Batches"
        ),
        |part: This, link: Callback, making: Making, seeds: Vec<(usize, Tensor)>| {
            for (node_type, seeds) in &seeds {
                crate::graph::typed(&part.node_counts(), *node_type, "node")?;
                tensor::vector_len("seeds", seeds)?;
            }
            let lists = seeds.into_iter().map(|(at, seeds)| (at, seeds.into())).collect();
            making.batch(&part, &link, &Inputs::Nodes(lists))
        },
    );
    registry.op(&format!("_link_batch($GraphPart part, int callback, {BATCH}, {TARGETS}, {NEGATIVES}) -> $Batches"),
        |part: This, link: Callback, making: Making, listed: Vec<Listed>, negatives: Wanted| {
            let (targets, negatives) =
                negatives.apply(listed.iter().map(bare_targets).collect())?;
            let lists = targets.into_iter().zip(listed.into_iter().map(|it| it.5)).collect();
            making.batch(&part, &link, &Inputs::Links(lists, negatives))
        },
    );
    registry.method(
        CLASS,
        "negative_weights(int callback, int node_type, Tensor weights, str? time=None) -> Tensor",
        |part: This, link: Callback, node_type, weights: Tensor, time: Option<String>| {
            part.negative_weights(&link, node_type, &weights, time.as_deref())
        },
    );
    registry.method(
        CLASS,
        &format!(
            "check_link_batches_with(int callback, {TARGETS}, int[] fanouts, int batch_size, \
             bool shuffle=False, {OPTIONS}, Dict(str, Any)? negatives=None) -> NoneType"
        ),
        |part: This,
         link: Callback,
         listed: Vec<Listed>,
         fanouts: Vec<i64>,
         size: i64,
         shuffle,
         sampling: SampleOptions,
         negatives: Option<Wanted>| {
            ensure!(size > 0, "batch_size must be positive, not {size}");
            let options = BatchOptions::new(size as usize).shuffle(shuffle).sampling(sampling);
            let (targets, _) = negatives.unwrap_or_default().apply(targets(&listed))?;
            part.check_link_batches(&link, &targets, &fanouts, &options)
        },
    );
}
