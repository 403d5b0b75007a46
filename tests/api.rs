//! The Rust API, used as another crate would use it.

use std::collections::HashSet;

use anyhow::Result;
use graphbolt::sparse::{NodeFlow, SliceFormat};
use graphbolt::{
    Attributes, BatchOptions, ErrorKind, FusedCscSamplingGraph, FusedFields, Graph, GraphOptions,
    SampleOptions, Timestamps, array,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tch::{Kind, Tensor};

fn ids(values: &[i64]) -> Tensor {
    Tensor::from_slice(values)
}

fn list(tensor: &Tensor) -> Vec<i64> {
    Vec::try_from(tensor).unwrap()
}

fn random_edges(nodes: i64, edges: usize) -> (Vec<i64>, Vec<i64>) {
    let mut rng = StdRng::seed_from_u64(0);
    (0..edges).map(|_| (rng.random_range(0..nodes), rng.random_range(0..nodes))).unzip()
}

fn example(edge_attributes: Attributes) -> FusedCscSamplingGraph {
    let fields = FusedFields { edge_attributes: Some(edge_attributes), ..Default::default() };
    FusedCscSamplingGraph::new(ids(&[0, 3, 3, 5, 7]), ids(&[1, 2, 3, 0, 3, 1, 2]), fields).unwrap()
}

#[test]
fn blocks_hold_distinct_real_edges_up_to_the_fanout() -> Result<()> {
    let (src, dst) = random_edges(2000, 20_000);
    let graph = Graph::from_edges(&ids(&src), &ids(&dst), GraphOptions::new().num_nodes(2000))?;
    let mut degrees = vec![0; 2000];
    dst.iter().for_each(|&node| degrees[node as usize] += 1);

    let batch = graph.sample_blocks(&ids(&[5, 9, 5]), &[8, 6, 4], &SampleOptions::new())?;
    let nodes = list(&batch.nodes);
    assert_eq!(nodes[..3], [5, 9, 5]);
    assert_eq!(batch.blocks[0].num_src as usize, nodes.len());
    for (block, fanout) in batch.blocks.iter().zip([4, 6, 8]) {
        let (indices, edges) = (list(&block.indices), list(&block.edge_ids));
        for (ends, &node) in list(&block.indptr).windows(2).zip(&nodes) {
            let column = ends[0] as usize..ends[1] as usize;
            let distinct: HashSet<_> = edges[column.clone()].iter().collect();
            assert_eq!([distinct.len(), column.len()], [fanout.min(degrees[node as usize]); 2]);
            for at in column {
                let edge = edges[at] as usize;
                assert_eq!((src[edge], dst[edge]), (nodes[indices[at] as usize], node));
            }
        }
    }
    Ok(())
}

#[test]
fn threads_that_share_a_graph_get_the_sample_of_their_seed() -> Result<()> {
    let (src, dst) = random_edges(50, 20_000);
    let weights = Attributes::from([("w".into(), ids(&src).to_kind(Kind::Float))]);
    let options = GraphOptions::new().edge_attributes(weights);
    let graph = Graph::from_edges(&ids(&src), &ids(&dst), options)?;
    let sample = |seed| {
        let options = SampleOptions::new().weight("w").seed(seed);
        list(&graph.sample_subgraph(&ids(&[1, 2]), &[5, 5], &options).unwrap().edge_ids)
    };
    let samples = std::thread::scope(|scope| {
        [0, 0, 1, 1].map(|seed| scope.spawn(move || sample(seed))).map(|it| it.join().unwrap())
    });
    assert_eq!(samples, [0, 0, 1, 1].map(sample));
    assert_ne!(samples[0], samples[2]);
    Ok(())
}

#[test]
fn a_fused_graph_filters_by_weight_and_time() -> Result<()> {
    let graph = example(Attributes::from([
        ("w".into(), Tensor::from_slice(&[0.5, 0., 2., 0., 0., 1., 1.])),
        ("t".into(), ids(&[1, 5, 3, 2, 9, 4, 4])),
    ]));
    let weighted = graph.sample_neighbors(None, &[5], true, &SampleOptions::new().weight("w"))?;
    assert_eq!(weighted.original_edge_ids, Some(ids(&[0, 2, 5, 6])));

    let times =
        Timestamps { nodes: &ids(&[5, 4, 7]), node_attribute: None, edge_attribute: Some("t") };
    let early = graph.temporal_sample_neighbors(
        &ids(&[0, 3, 0]),
        times,
        &[-1],
        true,
        &SampleOptions::new(),
    )?;
    assert_eq!(early.original_edge_ids, Some(ids(&[0, 2, 0, 1, 2])));
    Ok(())
}

#[test]
fn a_shared_name_lasts_as_long_as_its_owner() -> Result<()> {
    let name = format!("../rust test {}", std::process::id());
    let owner = example(Attributes::new()).copy_to_shared_memory(&name)?;
    let indices = FusedCscSamplingGraph::load_from_shared_memory(&name)?.indices();
    let _ = owner.indices().fill_(2);
    drop(owner);
    assert_eq!(list(&indices), [2; 7]);
    assert!(FusedCscSamplingGraph::load_from_shared_memory(&name).is_err());
    Ok(())
}

#[test]
fn a_graph_comes_back_from_its_state() -> Result<()> {
    let (src, dst) = random_edges(30, 200);
    let graph = Graph::from_edges(&ids(&src), &ids(&dst), GraphOptions::new())?;
    assert_eq!(Graph::from_state(graph.state()?)?.edges(0)?, (ids(&src), ids(&dst)));
    Ok(())
}

#[test]
fn an_epoch_meets_each_seed_once_and_repeats_by_its_seed() -> Result<()> {
    let (src, dst) = random_edges(100, 2000);
    let graph = Graph::from_edges(&ids(&src), &ids(&dst), GraphOptions::new())?;
    let seeds: Vec<i64> = (0..50).collect();
    let epoch = |options: BatchOptions| -> Vec<Vec<i64>> {
        let batches = graph.batches(&ids(&seeds), &[0], options).unwrap();
        batches.map(|batch| list(&batch.unwrap().nodes)).collect()
    };
    let shuffled =
        |seed| epoch(BatchOptions::new(16).shuffle(true).sampling(SampleOptions::new().seed(seed)));
    assert_eq!(epoch(BatchOptions::new(16)), seeds.chunks(16).collect::<Vec<_>>());
    assert_eq!(epoch(BatchOptions::new(16).drop_last(true)).concat(), seeds[..48]);
    assert_eq!(shuffled(1), shuffled(1));
    assert_ne!(shuffled(1), shuffled(2));
    assert_eq!(HashSet::<i64>::from_iter(shuffled(1).concat()), seeds.iter().copied().collect());
    assert!(graph.batches(&ids(&[100]), &[1], BatchOptions::new(1)).is_err());
    Ok(())
}

#[test]
fn a_nodeflow_slices_back_into_its_blocks() -> Result<()> {
    let (src, dst) = random_edges(100, 2000);
    let graph = Graph::from_edges(&ids(&src), &ids(&dst), GraphOptions::new())?;
    let batch = graph.sample_blocks(&ids(&[4, 2]), &[3, 3], &SampleOptions::new())?;
    let flow = NodeFlow::from_blocks(&batch)?;
    for (at, block) in batch.blocks.iter().enumerate() {
        let slice = flow.block(at, SliceFormat::Csr, true)?;
        assert_eq!((&slice[0], &slice[1]), (&block.indptr, &block.indices));
    }
    assert_eq!(flow.block(2, SliceFormat::Coo, false).unwrap_err().kind(), ErrorKind::Index);
    Ok(())
}

#[test]
fn an_element_is_cast_only_if_it_fits() {
    let values = ids(&[7, -1, 1 << 40]);
    assert_eq!(array::element::<f32>(&values, 0).unwrap(), 7.0);
    assert_eq!(array::element::<u64>(&values, 2).unwrap(), 1 << 40);
    assert!(
        array::element::<u32>(&values, 1).is_err() && array::element::<i32>(&values, 2).is_err()
    );
    assert_eq!(array::element::<i64>(&values, -1).unwrap_err().kind(), ErrorKind::Index);
}

#[test]
fn errors_say_what_kind_they_are() {
    let (graph, replace) = (example(Attributes::new()), SampleOptions::new().replace(true));
    assert_eq!(graph.in_subgraph(&ids(&[4])).unwrap_err().kind(), ErrorKind::Index);
    let sample = |fanout| graph.sample_neighbors(None, &[fanout], true, &replace).unwrap_err();
    assert_eq!(sample(-2).kind(), ErrorKind::Invalid);
    assert_eq!(sample(1 << 50).kind(), ErrorKind::Memory);
}

/// `tests/python/loaders/test_epochs.py` checks Python and TorchScript against the same file.
#[test]
fn one_seed_gives_pythons_epoch() {
    let expected: Vec<Vec<i64>> =
        serde_json::from_str(include_str!("fixtures/epoch.json")).unwrap();
    let (src, dst): (Vec<_>, Vec<_>) = (0..400).map(|edge| (edge * 7 % 41, edge % 23)).unzip();
    let graph = Graph::from_edges(&ids(&src), &ids(&dst), GraphOptions::new()).unwrap();
    let sampling = SampleOptions::new().seed(7);
    let options = BatchOptions::new(3).shuffle(true).shard(1, 2).epoch(5).sampling(sampling);
    let batches = graph.batches(&ids(&Vec::from_iter(0..20)), &[2, 2], options).unwrap();
    let nodes: Vec<Vec<i64>> =
        batches.map(|batch| Vec::try_from(&batch.unwrap().nodes).unwrap()).collect();
    assert_eq!(nodes, expected);
}

#[test]
fn a_link_loader_hides_its_targets_and_gathers_on_any_number_of_threads() {
    let (src, dst): (Vec<_>, Vec<_>) = (0..400).map(|edge| (edge * 7 % 101, edge % 97)).unzip();
    let graph = Graph::from_edges(&ids(&src), &ids(&dst), GraphOptions::new()).unwrap();
    let epochs = |threads| -> Vec<Vec<i64>> {
        let options = BatchOptions::new(7).shuffle(true).threads(threads);
        let options = options.sampling(SampleOptions::new().seed(1));
        let targets = [graphbolt::Targets::new(0, &ids(&src), &ids(&dst))];
        let loader = graphbolt::Loader::links(&graph, &targets, 2, &[vec![-1]], options).unwrap();
        let mut loader = loader.edge_features(0, &ids(&src)).unwrap();
        let batches = loader.epoch().unwrap().chain(loader.epoch().unwrap());
        let edges = batches.map(|batch| {
            let batch = batch.unwrap();
            let graphbolt::Hops::Subgraph(hops) = &batch.hops else { panic!("these are blocks") };
            let edges = list(&hops.edge_ids[0]);
            assert!(list(&batch.input_ids[0]).iter().all(|target| !edges.contains(target)));
            assert_eq!(batch.edge_label[0].numel(), 3 * batch.input_ids[0].numel());
            assert_eq!(batch.features[0][0], ids(&src).index_select(0, &hops.edge_ids[0]));
            edges
        });
        edges.collect()
    };
    let expected = epochs(1);
    assert_eq!((expected.len(), expected[..58] == expected[58..]), (116, false));
    assert_eq!(epochs(5), expected);
}

#[test]
fn a_link_loader_draws_by_weight_or_takes_its_candidates() {
    use graphbolt::{Corrupt, Hops, Loader, Negatives, Targets};

    let (src, dst) = (ids(&[0, 1]), ids(&[2, 3]));
    let graph = Graph::from_edges(&src, &dst, GraphOptions::new().num_nodes(6)).unwrap();
    let loader = |targets, negatives| {
        Loader::links(&graph, &[targets], negatives, &[vec![1]], BatchOptions::new(1))
    };
    let drawn = |mut loader: Loader| -> Vec<Vec<i64>> {
        let pairs = loader.epoch().unwrap().map(|batch| {
            let batch = batch.unwrap();
            let Hops::Subgraph(hops) = &batch.hops else { panic!("these are blocks") };
            assert_eq!(batch.negative_index[0].size(), [1, 2]);
            list(&hops.nodes[0].index_select(0, &batch.edge_label_index[0].view(-1)))
        });
        pairs.collect()
    };
    let targets = Targets::new(0, &src, &dst);
    let both = Negatives::new(2).weight(0, &ids(&[0, 0, 0, 0, 0, 1])).corrupt(Corrupt::Both);
    let expected = [[0, 0, 5, 2, 5, 2], [1, 1, 5, 3, 5, 3]];
    assert_eq!(drawn(loader(targets.clone(), both).unwrap()), expected);

    let given = |rows: &[i64]| targets.clone().candidates(&ids(rows).view([2, 2]));
    let expected = [vec![0, 0, 2, 4], vec![1, 1, 1, 3, 5, 0]];
    assert_eq!(drawn(loader(given(&[-1, 4, 5, 0]), Negatives::new(0)).unwrap()), expected);
    let error = loader(given(&[0, 0, 0, 6]), Negatives::new(0)).unwrap_err();
    assert!(error.to_string().contains("negatives[1, 1] = 6"), "{error}");
}
