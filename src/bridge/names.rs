//! The schemas of node names, and of `torch.classes.graphbolt.NameIndex`.
//!
//! Names travel as a tensor of integers, or else as bytes with their offsets.

use std::pin::Pin;
use std::sync::{Arc, PoisonError, RwLock};

use tch::{Kind, Tensor};

use super::ffi::{self, Class, Stack, Value};
use super::registry::{Arguments, FromArguments, Registry};
use super::value::{FromValue, IntoValue};
use super::{Held, Object};
use crate::distributed::Part;
use crate::graph::Graph;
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
    reading(registry, Class::Graph, Graph::node_names, |graph| Ok(graph.kinds()?.1));
    reading(registry, Class::GraphPart, Part::node_names, Part::id_kind);
    index(registry);
}

/// What a whole graph and a part both have.
fn reading<T: 'static>(
    registry: &mut Registry,
    class: Class,
    names: fn(&T, usize) -> Result<Option<NodeNames>>,
    id_kind: fn(&T) -> Result<Kind>,
) where
    Arc<T>: FromValue,
{
    registry.method(class, "node_names(int node_type=0) -> Tensor[]", move |of: Arc<T>, at| {
        Ok(names(&of, at)?.map(tensors).unwrap_or_default())
    });
    registry.method(class, "has_binary_names(int node_type=0) -> bool", move |of: Arc<T>, at| {
        Ok(matches!(names(&of, at)?, Some(NodeNames::Bytes { .. })))
    });
    registry.method(class, "has_wide_ids() -> bool", move |of: Arc<T>| {
        Ok(id_kind(&of)? == Kind::Int64)
    });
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
