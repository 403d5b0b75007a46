//! Trains mini-batch GraphSAGE in Rust, on a generated graph or on Cora's `.npz` file.

use std::collections::HashMap;

use anyhow::{Context, Result};
use graphbolt::{BatchOptions, Block, Blocks, Graph, GraphOptions};
use tch::nn::{self, Module, OptimizerConfig};
use tch::{Device, Kind, Tensor};

const IDS: (Kind, Device) = (Kind::Int64, Device::Cpu);
const REALS: (Kind, Device) = (Kind::Float, Device::Cpu);

struct Task {
    graph: Graph,
    x: Tensor,
    y: Tensor,
    train: Tensor,
    test: Tensor,
    batch_size: usize,
    epochs: usize,
}

/// Communities with features so noisy that classifying a node takes its neighbours.
fn generate() -> Result<Task> {
    let (nodes, edges, classes) = (20_000, 200_000, 8);
    let y = Tensor::arange(nodes, IDS).remainder(classes);
    let (src, dst) = (Tensor::randint(nodes, [edges], IDS), Tensor::randint(nodes, [edges], IDS));
    let inside = &dst - y.take(&dst) + y.take(&src);
    let dst = inside.where_self(&Tensor::rand([edges], REALS).lt(0.7), &dst);
    let x = Tensor::randn([classes, 32], REALS).index_select(0, &y)
        + Tensor::randn([nodes, 32], REALS) * 5;
    let graph =
        Graph::from_edges(&src, &dst, GraphOptions::new().num_nodes(nodes).undirected(true))?;
    let order = Tensor::randperm(nodes, IDS);
    let (test, train) = (order.narrow(0, 0, nodes / 5), order.narrow(0, nodes / 5, nodes * 4 / 5));
    Ok(Task { graph, x, y, train, test, batch_size: 512, epochs: 3 })
}

/// A file with edges, CSR features, labels and masks.
fn read(path: &str) -> Result<Task> {
    let arrays = Tensor::read_npz(path)
        .with_context(|| format!("cannot read {path} as a NumPy .npz file"))?;
    let arrays: HashMap<_, _> = arrays.into_iter().collect();
    let array =
        |name: &str| arrays.get(name).with_context(|| format!("{path} lacks the array {name}"));
    let ids = |name: &str| array(name).map(|array| array.to_kind(Kind::Int64));

    let options = GraphOptions::new().num_nodes(ids("num_nodes")?.f_int64_value(&[])?);
    let graph = Graph::from_edges(&ids("src")?, &ids("dst")?, options)?;
    let rows = graphbolt::expand_indptr(array("x_indptr")?, Kind::Int64, None, None)?;
    let mut x = Tensor::f_zeros(Vec::<i64>::try_from(&ids("x_shape")?)?, REALS)?;
    let x = x.f_index_put_(
        &[Some(rows), Some(ids("x_indices")?)],
        &array("x_values")?.to_kind(Kind::Float),
        false,
    )?;
    let x = &x / x.abs().sum_dim_intlist(1, true, Kind::Float).clamp_min(1e-12);
    let masked = |name| array(name).map(|mask| mask.nonzero().view(-1));
    let (train, test) = (masked("train_mask")?, masked("test_mask")?);
    Ok(Task { graph, x, y: ids("y")?, train, test, batch_size: 64, epochs: 30 })
}

struct SageLayer {
    own: nn::Linear,
    neighbors: nn::Linear,
}

impl SageLayer {
    fn new(path: nn::Path<'_>, inputs: i64, outputs: i64) -> Self {
        let bound = 1.0 / (inputs as f64).sqrt();
        let ws_init = nn::Init::Uniform { lo: -bound, up: bound };
        let linear = |name, bias| {
            nn::linear(
                &path / name,
                inputs,
                outputs,
                nn::LinearConfig { ws_init, bs_init: None, bias },
            )
        };
        Self { own: linear("own", true), neighbors: linear("neighbors", false) }
    }

    fn forward(&self, block: &Block, h: &Tensor) -> Tensor {
        const MEAN: i64 = 1;
        let (mean, ..) = Tensor::embedding_bag(
            h,
            &block.indices,
            &block.indptr,
            false,
            MEAN,
            false,
            None::<Tensor>,
            true,
        );
        self.own.forward(&h.narrow(0, 0, block.num_dst)) + self.neighbors.forward(&mean)
    }
}

/// The class scores of the batch's seeds, and their labels.
fn predict(
    model: &[SageLayer; 2],
    task: &Task,
    batch: &Blocks,
    training: bool,
) -> Result<(Tensor, Tensor)> {
    let h = model[0].forward(&batch.blocks[0], &graphbolt::index_select(&task.x, &batch.nodes)?);
    let scores = model[1].forward(&batch.blocks[1], &h.relu().dropout(0.5, training));
    Ok((scores, task.y.take(&batch.nodes.narrow(0, 0, batch.blocks[1].num_dst))))
}

fn main() -> Result<()> {
    tch::manual_seed(0);
    let task = std::env::args().nth(1).map_or_else(generate, |path| read(&path))?;
    let (inputs, classes) = (task.x.size()[1], task.y.max().int64_value(&[]) + 1);
    let store = nn::VarStore::new(Device::Cpu);
    let model = [
        SageLayer::new(store.root() / "first", inputs, 64),
        SageLayer::new(store.root() / "second", 64, classes),
    ];
    let mut optimizer = nn::Adam::default().wd(5e-4).build(&store, 0.01)?;

    for epoch in 1..=task.epochs {
        let batches = task.graph.batches(
            &task.train,
            &[10, 10],
            BatchOptions::new(task.batch_size).shuffle(true),
        )?;
        let (count, mut total) = (batches.len() as f64, 0.0);
        for batch in batches {
            let (scores, labels) = predict(&model, &task, &batch?, true)?;
            let loss = scores.cross_entropy_for_logits(&labels);
            optimizer.backward_step(&loss);
            total += loss.double_value(&[]);
        }
        println!("epoch {epoch}/{}: loss {:.3}", task.epochs, total / count);
    }

    let (_no_grad, mut correct) = (tch::no_grad_guard(), 0);
    for batch in task.graph.batches(&task.test, &[-1, -1], BatchOptions::new(1024))? {
        let (scores, labels) = predict(&model, &task, &batch?, false)?;
        correct += scores.argmax(1, false).eq_tensor(&labels).sum(Kind::Int64).int64_value(&[]);
    }
    println!("test accuracy: {:.3}", correct as f64 / task.test.numel() as f64);
    Ok(())
}
