//! `torch.ops.graphbolt` and `torch.classes.graphbolt`.
//!
//! An op or method is one line of a registry: its schema, and a closure whose parameters follow
//! that schema. C++ registers what is listed here and knows none of it by name.

mod array;
mod batches;
mod callback;
mod ffi;
mod fused;
mod graph;
mod interrupt;
mod links;
mod loader;
mod names;
mod negatives;
mod options;
mod part_calls;
mod parts;
mod positional;
mod primitives;
mod pyg;
mod registry;
mod sample;
mod saving;
mod sparse;
mod subgraph;
mod temporal;
mod traced;
mod value;
mod walk;

use std::any::Any;
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use tch::Tensor;

use crate::distributed::Part;
use crate::fused::FusedCscSamplingGraph;
use crate::graph::Graph;
use crate::graph::growth::GrowingGraph;
use crate::runtime::error::{ErrorKind, Result, error};
use crate::runtime::tensor::Shared;
use crate::runtime::{memory, parallel, torch};
use crate::storage::state::State;
use ffi::{Class, Entry, Outcome, Stack, Status, Value};
use registry::Registry;
use value::{FromValue, IntoValue};

/// What an instance of one of our classes holds.
struct Object {
    graph: Held,
    /// The small tensors of the latest state. Torch sends a tensor to a spawned process as a file
    /// descriptor, which closes with the tensor, and those made for the state have no other owner.
    pickled: ArcSwap<Vec<Shared>>,
}

impl Object {
    fn boxed(graph: Held) -> Box<Self> {
        Box::new(Self { graph, pickled: ArcSwap::default() })
    }
}

enum Held {
    /// A call works on a snapshot, and a setter swaps in a changed one, so neither takes a lock.
    Fused(Arc<ArcSwap<FusedCscSamplingGraph>>),
    Graph(GrowingGraph),
    Part(Arc<Part>),
    Batches(Arc<batches::Running>),
    NameIndex(names::SharedIndex),
}

/// First read while the library loads.
static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    parallel::note_loading_process();
    memory::hide_pool_from_forks();
    silence_torch_panics();
    let mut registry = Registry::default();
    fused::register(&mut registry);
    primitives::register(&mut registry);
    graph::register(&mut registry);
    names::register(&mut registry);
    saving::register(&mut registry);
    sample::register(&mut registry);
    subgraph::register(&mut registry);
    temporal::register(&mut registry);
    links::register(&mut registry);
    loader::register(&mut registry);
    batches::register(&mut registry);
    pyg::register(&mut registry);
    parts::register(&mut registry);
    interrupt::register(&mut registry);
    walk::register(&mut registry);
    positional::register(&mut registry);
    traced::register(&mut registry);
    array::register(&mut registry);
    sparse::register(&mut registry);
    registry
});

fn class_name(class: Class) -> String {
    format!("{class:?}")
}

fn ops() -> Vec<Entry> {
    REGISTRY.entries(None)
}

fn methods(class: Class) -> Vec<Entry> {
    REGISTRY.entries(Some(class))
}

fn call(index: usize, arguments: &Stack, out: Pin<&mut Stack>) -> Outcome {
    guard(|| REGISTRY.call(index, arguments, out))
}

fn get_state(object: &Object, out: Pin<&mut Stack>) -> Outcome {
    guard(|| {
        let state = match &object.graph {
            Held::Fused(graph) => graph.load().state()?,
            Held::Graph(graph) => graph.graph()?.state()?,
            Held::Part(part) => part.state(),
            Held::Batches(_) => return Err(error!("a running epoch cannot be pickled")),
            Held::NameIndex(_) => return Err(error!("an index of names cannot be pickled")),
        };
        let is_small = |tensor: &&Tensor| torch::layout_of(tensor).is_ok_and(|it| it.len <= 4096);
        let small = state.values().flat_map(|tensors| tensors.values()).filter(is_small);
        object.pickled.store(Arc::new(small.map(Shared::of).collect()));
        state.push(out);
        Ok(())
    })
}

fn from_state(class: Class, state: &Value, out: Pin<&mut Stack>) -> Outcome {
    guard(|| {
        let state = State::from_value(state)?;
        match class {
            Class::Graph => Graph::from_state(state)?.push(out),
            Class::GraphPart => Part::from_state(state)?.push(out),
            _ => FusedCscSamplingGraph::from_state(state)?.push(out),
        }
        Ok(())
    })
}

/// Turns an error or a panic into a status. A panic that reached C++ would abort the process.
fn guard(entry: impl FnOnce() -> Result<()>) -> Outcome {
    let call = || parallel::with_threads_that_fit(|| catch_unwind(AssertUnwindSafe(entry)));
    let (result, was_stopped) = parallel::watched(interrupt::should_stop, call);
    if was_stopped {
        return Outcome { status: Status::Interrupted, message: "the call was interrupted".into() };
    }
    let result = result.unwrap_or_else(|panic| {
        let text = text_of(&*panic);
        Err(match torch_error_in(text) {
            Some(cause) => error!(Torch, "{cause}"),
            None => error!("internal error in graphbolt, please report it: {text}"),
        })
    });
    let Err(error) = result else {
        return Outcome { status: Status::Done, message: String::new() };
    };
    if matches!(error.kind(), ErrorKind::Memory | ErrorKind::Torch) {
        memory::release_pool(); // The program may need what the call has left there.
    }
    let is_index = error.kind() == ErrorKind::Index;
    let status = if is_index { Status::IndexError } else { Status::RuntimeError };
    Outcome { status, message: error.to_string() }
}

fn text_of(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

/// When a torch call that takes a scalar fails, tch panics as it drops the scalar.
fn torch_error_in(panic: &str) -> Option<&str> {
    panic.split_once("on an `Err` value: Torch(\"")?.1.split("\\n").next()
}

/// Such a panic is an ordinary error once [`guard`] has caught it. It is mostly for want of memory,
/// which printing a backtrace needs too.
fn silence_torch_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !(parallel::is_watched() && torch_error_in(text_of(info.payload())).is_some()) {
            print(info);
        }
    }));
}
