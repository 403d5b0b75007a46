//! What a graph from tables remembers of its edge types: which are links, and which are reverses.

use tch::Tensor;

use super::Graph;
use super::direction::Direction;
use crate::runtime::error::{Result, ensure};
use crate::runtime::stored::stored;
use crate::storage::state::{Attributes, integers};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Role {
    /// The edge type whose edges these are, turned round.
    pub(crate) reverse_of: Option<usize>,
    /// Whether each edge joins a table's row to a row that it links to.
    pub(crate) is_link: bool,
    /// Whether the parts of a partitioned graph have found that it mirrors no dated type, which
    /// none of them can tell alone. It is not saved.
    pub(crate) is_no_mirror: bool,
}

stored!(Role { reverse_of, is_link; is_no_mirror });

impl Role {
    /// Whether these edges lead from linked rows to the rows that link to them.
    pub(crate) fn sees_ties(self) -> bool {
        self.is_link && self.reverse_of.is_some()
    }

    /// Turned round, the links of a table are their own reverse type, and the other way about.
    pub(crate) fn turned(self, direction: Direction) -> Self {
        let is_reverse = direction == Direction::Out && self.reverse_of.is_none();
        Self { reverse_of: is_reverse.then_some(0), ..self }
    }

    /// As entries of a relation's section in a graph's state.
    pub(crate) fn tensors(self) -> Result<Attributes> {
        let entries = [("reverse_of", self.reverse_of), ("is_link", self.is_link.then_some(1))];
        let present = entries.into_iter().filter_map(|(name, value)| Some((name, value? as i64)));
        present.map(|(name, value)| Ok((name.into(), Tensor::f_from_slice(&[value])?))).collect()
    }

    /// The reverse of [`Self::tensors`]. The result is not checked against a graph yet.
    pub(crate) fn from_tensors(tensors: &Attributes) -> Result<Self> {
        let of = tensors.get("reverse_of").map(|it| integers("reverse_of", it)).transpose()?;
        Ok(Self {
            reverse_of: of.map(|[at]| at as usize),
            is_link: tensors.contains_key("is_link"),
            is_no_mirror: false,
        })
    }
}

impl Graph {
    /// The same graph, knowing that edge `i` of the type `reverse` is edge `i` of the type
    /// `forward`, turned round. Link batches and splits then take the two as each other's reverse
    /// types.
    pub fn with_reverse_edge_type(mut self, forward: usize, reverse: usize) -> Result<Self> {
        let (edges, turned) = (self.relation(forward)?, self.relation(reverse)?);
        ensure!(
            forward != reverse
                && edges.role.reverse_of.is_none()
                && (edges.source, edges.destination) == (turned.destination, turned.source),
            "edge type '{}' cannot hold the reverses of '{}': it must be another type that runs \
             the opposite way",
            turned.name,
            edges.name
        );
        self.relations[reverse].role.reverse_of = Some(forward);
        Ok(self)
    }

    /// The same graph, knowing that this edge type joins the rows of a table to the rows that they
    /// link to. Such edges never take times from a type that they happen to mirror. Over the
    /// [reverse](Self::with_reverse_edge_type) of links, a row sees a row of its own time.
    pub fn with_links(mut self, edge_type: usize) -> Result<Self> {
        self.relation(edge_type)?;
        self.relations[edge_type].role.is_link = true;
        Ok(self)
    }

    /// The reverse types of `edge_type` for a caller who names none, if it is one of a pair.
    ///
    /// A type that was given in the opposite direction may be a mirror too, such as `bought_by`
    /// beside `buys`. So it counts as well, with its own reverse.
    pub(crate) fn known_reverse_types(&self, edge_type: usize) -> Option<Vec<usize>> {
        let relations = &self.relations;
        let given = |at: usize| relations[at].role.reverse_of.unwrap_or(at);
        let ends = |at: usize| (relations[at].source, relations[at].destination);
        let own = given(edge_type);
        relations.iter().find(|it| it.role.reverse_of == Some(own))?;
        let opposite = (ends(own).1, ends(own).0);
        let may_mirror = |&at: &usize| given(at) == own || ends(given(at)) == opposite;
        Some((0..relations.len()).filter(may_mirror).collect())
    }
}
