//! The schemas of node names, and of `torch.classes.graphbolt.NameIndex`.
//!
//! Names travel as a tensor of integers, or else as bytes with their offsets.

use std::pin::Pin;
use std::sync::{Arc, PoisonError, RwLock};

use tch::{Kind, Tensor};

use super::ffi::{self, Class, Stack, Value};
use super::graph::Outline;
use super::registry::{Arguments, FromArguments, Registry};
use super::value::{FromValue, IntoValue};
use super::{Held, Object};
use crate::distributed::Part;
use crate::graph::Graph;
use crate::graph::growth::GrowingGraph;
use crate::graph::name_index::NameIndex;
use crate::graph::names::NodeNames;
use crate::runtime::error::{Result, error};

pub(super) type SharedIndex = Arc<RwLock<NameIndex>>;

const NAMES: &str = "Tensor values, Tensor? offsets=None";

pub(super) fn register(registry: &mut Registry) {
    registry.method(
        Class::Graph,
        &format!("with_node_names(int node_type, {NAMES}) -> $Graph"),
        |graph: Arc<Graph>, at, names: NodeNames| Graph::clone(&graph).with_node_names(at, names),
    );
    registry.method(
        Class::Graph,
        "with_binary_node_names(int node_type, Tensor values, Tensor offsets) -> $Graph",
        |graph: Arc<Graph>, at, bytes, offsets| {
            Graph::clone(&graph).with_node_names(at, NodeNames::Bytes { bytes, offsets })
        },
    );
    reading(registry);
    index(registry);
}

/// What a whole graph and a part both have.
fn reading(registry: &mut Registry) {
    const LISTED: &str = "node_names(int node_type=0) -> Tensor[]";
    const ARE_BINARY: &str = "has_binary_names(int node_type=0) -> bool";
    const ARE_WIDE: &str = "has_wide_ids() -> bool";
    let listed = |names: Option<NodeNames>| names.map(tensors).unwrap_or_default();
    let are_binary = |names| matches!(names, Some(NodeNames::Bytes { .. }));
    let (graph, part) = (Class::Graph, Class::GraphPart);
    registry.method(graph, LISTED, move |of: GrowingGraph, at| of.node_names(at).map(listed));
    registry.method(graph, ARE_BINARY, move |Outline(of), at| of.node_names(at).map(are_binary));
    registry.method(graph, ARE_WIDE, |Outline(of)| Ok(of.is_wide()?.1));
    registry.method(part, LISTED, move |of: Arc<Part>, at| of.node_names(at).map(listed));
    registry.method(part, ARE_BINARY, move |of: Arc<Part>, at| of.node_names(at).map(are_binary));
    registry.method(part, ARE_WIDE, |of: Arc<Part>| Ok(of.id_kind()? == Kind::Int64));
}

fn index(registry: &mut Registry) {
    const CLASS: Class = Class::NameIndex;
    registry.op(&format!("name_index({NAMES}) -> $NameIndex"), |names: NodeNames| {
        let mut index = NameIndex::default();
        index.add(&names).map(|_| index)
    });
    registry.method(
        CLASS,
        &format!("add({NAMES}) -> Tensor"),
        |it: SharedIndex, names: NodeNames| {
            it.write().unwrap_or_else(PoisonError::into_inner).add(&names)
        },
    );
    registry.method(
        CLASS,
        &format!("find({NAMES}) -> Tensor"),
        |it: SharedIndex, names: NodeNames| {
            it.read().unwrap_or_else(PoisonError::into_inner).find(&names)
        },
    );
    registry.method(CLASS, "size() -> int", |it: SharedIndex| {
        Ok(it.read().unwrap_or_else(PoisonError::into_inner).len() as i64)
    });
    registry.method(CLASS, "names() -> Tensor[]", |it: SharedIndex| {
        it.read().unwrap_or_else(PoisonError::into_inner).names().map(tensors)
    });
}

fn tensors(names: NodeNames) -> Vec<Tensor> {
    names.into_tensors().into_values().collect()
}

impl FromArguments for NodeNames {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        let values = arguments.next()?;
        Ok(match arguments.next()? {
            Some(offsets) => Self::Text { bytes: values, offsets },
            None => Self::Integers(values),
        })
    }
}

impl FromValue for SharedIndex {
    fn from_value(value: &Value) -> Result<Self> {
        match &ffi::to_object(value)?.graph {
            Held::NameIndex(index) => Ok(Arc::clone(index)),
            _ => Err(error!("expected a NameIndex")),
        }
    }
}

impl IntoValue for NameIndex {
    fn push(self, out: Pin<&mut Stack>) {
        let held = Held::NameIndex(Arc::new(RwLock::new(self)));
        ffi::push_object(out, Class::NameIndex, Object::boxed(held));
    }
}
