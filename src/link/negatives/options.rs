//! How the negatives of target edges are drawn.

use indexmap::{IndexMap, IndexSet};
use tch::Tensor;

use crate::cpu::partners::End;
use crate::graph::Graph;
use crate::link::Targets;
use crate::runtime::error::{Result, ensure};
use crate::runtime::tensor::Shared;

/// Which end of a target its negatives replace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Corrupt {
    /// They keep the source.
    #[default]
    Dst,
    /// They keep the destination.
    Src,
    /// The first half of them replace the destination, and the second half the source. If their
    /// number is odd, a coin decides the one in the middle.
    Both,
}

/// How many negatives each target gets, and how they are drawn. A `usize` converts to that many
/// uniform destinations.
///
/// ```
/// use graphbolt::{Graph, GraphOptions, Negatives, SampleOptions, Targets};
/// use tch::Tensor;
///
/// let ids = |values: &[i64]| Tensor::from_slice(values);
/// let graph = Graph::from_edges(&ids(&[0, 1]), &ids(&[2, 3]), GraphOptions::new())?;
/// let negatives = Negatives::new(1).weight(0, &ids(&[0, 0, 0, 9])).shared(true);
/// let targets = [Targets::new(0, &ids(&[0, 1]), &ids(&[2, 3]))];
/// let links = graph.links(&targets, negatives, &SampleOptions::new())?;
/// // Only node 3 can be drawn, and it is the second target's own destination.
/// assert_eq!(links.negative_mask[0].view(-1), Tensor::from_slice(&[true, false]));
/// # Ok::<(), graphbolt::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Negatives {
    pub(crate) count: usize,
    /// By node type: a vector of weights, or the table that was prepared from it.
    pub(crate) weights: IndexMap<usize, Shared>,
    pub(crate) historical: f64,
    pub(crate) shared: bool,
    pub(crate) corrupt: Corrupt,
}

impl From<usize> for Negatives {
    fn from(count: usize) -> Self {
        Self::new(count)
    }
}

impl Negatives {
    /// `count` uniform destinations for each target.
    pub fn new(count: usize) -> Self {
        Self { count, ..Self::default() }
    }

    /// Draws the nodes of one type in proportion to a value for each. Weight 0 is never drawn.
    ///
    /// A [`Loader`](crate::Loader) prepares the weights once. For a loop over [`Graph::links`],
    /// pass what [`Graph::negative_weights`] makes of them.
    pub fn weight(mut self, node_type: usize, weights: &Tensor) -> Self {
        self.weights.insert(node_type, Shared::of(weights));
        self
    }

    /// The chance that a negative is instead uniform among the kept end's earlier partners, other
    /// than those that it has at the target's time. It needs times, and dated edges.
    pub fn historical(self, historical: f64) -> Self {
        Self { historical, ..self }
    }

    /// Whether one set of negatives serves all the targets of an edge type. It is drawn and sampled
    /// at the earliest time of all targets, and each target masks those that it rules out.
    pub fn shared(self, shared: bool) -> Self {
        Self { shared, ..self }
    }

    /// Which end is replaced.
    pub fn corrupt(self, corrupt: Corrupt) -> Self {
        Self { corrupt, ..self }
    }

    pub(crate) fn replaces(&self, end: End) -> bool {
        self.corrupt != end.of([Corrupt::Dst, Corrupt::Src])
    }

    /// Checks the options, and turns each vector of weights into its table.
    pub(crate) fn prepared(
        mut self,
        graph: &Graph,
        targets: &[Targets<'_>],
        time: Option<&str>,
    ) -> Result<Self> {
        let Self { historical, shared, .. } = self;
        ensure!(
            (0.0..=1.0).contains(&historical),
            "historical must be from 0 to 1, not {historical}"
        );
        ensure!(
            historical == 0.0 || !shared,
            "historical negatives belong to one target, so they cannot be shared; leave out \
             historical or shared"
        );
        ensure!(
            historical == 0.0 || time.is_some(),
            "historical negatives need to know which edges are earlier than a target; pass time \
             and times, or leave out historical"
        );
        for (&node_type, weights) in &mut self.weights {
            *weights = graph.table_of_weights(node_type, weights, time)?.into();
        }
        if !self.weights.is_empty() && !targets.is_empty() {
            let drawn = self.drawn_types(graph, targets)?;
            ensure!(
                drawn.iter().any(|node_type| self.weights.contains_key(node_type)),
                "the negatives are nodes of the types {:?}, but weight is given for none of those",
                Vec::from_iter(drawn.iter().map(|&at| &graph.nodes[at].name))
            );
        }
        Ok(self)
    }

    fn drawn_types(&self, graph: &Graph, targets: &[Targets<'_>]) -> Result<IndexSet<usize>> {
        let mut drawn = IndexSet::new();
        for targets in targets {
            let (edges, ends) = (graph.relation(targets.edge_type)?, End::BOTH.into_iter());
            drawn.extend(ends.filter(|&end| self.replaces(end)).map(|end| edges.node_type(end)));
        }
        Ok(drawn)
    }
}
