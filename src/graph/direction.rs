//! Which of a node's edges a call follows, and under which edge types it reports them.
//!
//! Results always have edges that point towards the seeds. So an out-edge is reported turned round,
//! and if it joins two node types, it needs an edge type that runs the other way.

use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use super::{EdgeType, Graph};
use crate::runtime::error::{Error, Result, error};

/// Which edges of a node are followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Direction {
    /// Those that end at it.
    #[default]
    In,
    /// Those that start at it.
    Out,
    /// All of them. A self-loop counts once.
    Both,
}

impl FromStr for Direction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "in" => Ok(Self::In),
            "out" => Ok(Self::Out),
            "both" => Ok(Self::Both),
            _ => Err(error!("direction must be 'in', 'out' or 'both', not '{name}'")),
        }
    }
}

/// One edge type of a result: the graph's edge type that it comes from, and how that is followed.
/// The direction is `Both` only within one node type.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Followed {
    pub(crate) edge_type: usize,
    pub(crate) direction: Direction,
}

impl Graph {
    /// The graph's edge types in order, and then those that `Both` has to report a second time.
    pub(crate) fn followed(&self, direction: Direction) -> Vec<Followed> {
        let all = 0..self.relations.len();
        if direction != Direction::Both {
            return all.map(|edge_type| Followed { edge_type, direction }).collect();
        }
        // The out-edges of one of a pair of reverse types are the in-edges of the other.
        let mut is_paired = vec![false; all.len()];
        for (at, edges) in self.relations.iter().enumerate() {
            if let Some(other) = edges.role.reverse_of {
                (is_paired[at], is_paired[other]) = (true, true);
            }
        }
        let (mut own, mut turned) = (Vec::new(), Vec::new());
        for (edge_type, edges) in self.relations.iter().enumerate() {
            let mut direction = Direction::In;
            match (is_paired[edge_type], edges.source == edges.destination) {
                (true, _) => {}
                (false, true) => direction = Direction::Both,
                (false, false) => turned.push(Followed { edge_type, direction: Direction::Out }),
            }
            own.push(Followed { edge_type, direction });
        }
        [own, turned].concat()
    }

    /// The node types at the far end and at the seed's end of the followed edges.
    pub(crate) fn ends_of(&self, followed: Followed) -> (usize, usize) {
        let edges = &self.relations[followed.edge_type];
        match followed.direction {
            Direction::Out => (edges.destination, edges.source),
            _ => (edges.source, edges.destination),
        }
    }

    /// The edge types of a result that was sampled in `direction`, each with the position of the
    /// graph's type whose edges it has.
    ///
    /// The out-edges of `(a, name, b)` are under `(b, "rev_" + name, a)`, unless `a` is `b`. If the
    /// graph has other edges under that name, they get another `rev_`.
    pub fn sampled_edge_types(&self, direction: Direction) -> Vec<(EdgeType, usize)> {
        let (names, mut taken) = (self.edge_types(), HashSet::new());
        let positions: HashMap<_, _> = names.iter().zip(0..).collect();
        let name = |Followed { edge_type, direction }| {
            let mut name = names[edge_type].clone();
            if direction == Direction::Out && name.0 != name.2 {
                name = (name.2, format!("rev_{}", name.1), name.0);
            }
            // A type of the graph's that has this name has other edges, unless it is known as the
            // reverse.
            let is_other = |name: &EdgeType| {
                let is_own = |at: usize| {
                    at == edge_type || self.relations[at].role.reverse_of == Some(edge_type)
                };
                positions.get(name).is_some_and(|&at| !is_own(at))
            };
            while is_other(&name) || !taken.insert(name.clone()) {
                name.1.insert_str(0, "rev_");
            }
            (name, edge_type)
        };
        self.followed(direction).into_iter().map(name).collect()
    }
}
