//! The relations of a knowledge graph: an integer attribute of a plain graph's edges.

use tch::Tensor;

use crate::graph::Graph;
use crate::graph::indexes::partners::relation_ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::tensor::{ArgumentInfo, Shared};

/// A relation for each of some pairs or sources, and the attribute that has those of the edges.
#[derive(Clone, Debug)]
pub(crate) struct Relations {
    pub(crate) attribute: String,
    pub(crate) ids: Shared,
}

impl Relations {
    pub(crate) fn new(attribute: String, ids: &Tensor) -> Self {
        Self { attribute, ids: Shared::of(ids) }
    }

    /// A copy of the relations, of which there must be `count`.
    pub(crate) fn checked(&self, graph: &Graph, count: usize) -> Result<Buffer<i64>> {
        graph.ensure_relation_attribute(&self.attribute)?;
        Self::checked_ids("relations", &self.ids, count)
    }

    pub(crate) fn checked_ids(name: &str, ids: &Tensor, count: usize) -> Result<Buffer<i64>> {
        ArgumentInfo::vector(name, ids)?.ensure_len(count, "sources")?;
        relation_ids(name, ids, 0)
    }
}

impl Graph {
    pub(crate) fn ensure_relation_attribute(&self, name: &str) -> Result<()> {
        self.ensure_plain("its edge types are its relations, so leave out relation")?;
        self.ensure_edge_attribute(Some(name))
    }
}

/// Each relation's inverse, or -1 if it has none. A symmetric relation is its own. An empty list
/// says that none has one.
pub(crate) struct Inverses(Buffer<i64>);

impl Inverses {
    const NAME: &str = "reverse_edge_types";

    pub(crate) fn new(inverses: &Tensor) -> Result<Self> {
        let inverses = relation_ids(Self::NAME, inverses, -1)?;
        for (relation, &inverse) in (0..).zip(inverses.iter()).filter(|it| *it.1 >= 0) {
            ensure!(
                inverses.get(inverse.index()) == Some(&relation),
                "{} gives {inverse} as the inverse of {relation}, so it must give {relation} as \
                 that of {inverse}",
                Self::NAME
            );
        }
        Ok(Self(inverses))
    }

    /// The inverse of a valid relation.
    pub(crate) fn of(&self, relation: i64) -> Result<i64> {
        if self.0.is_empty() {
            return Ok(-1);
        }
        ensure!(
            relation.index() < self.0.len(),
            "{} has {} entries, but there is a relation {relation}; give -1 for one with no \
             inverse",
            Self::NAME,
            self.0.len()
        );
        Ok(self.0[relation.index()])
    }
}
