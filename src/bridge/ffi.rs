//! The declarations shared with `cpp/values.cpp` and `cpp/register.cpp`.
#![allow(unsafe_code)]

use super::{Object, call, class_name, from_state, get_state, methods, ops};

pub(super) use bridge::*;

#[cxx::bridge(namespace = "graphbolt")]
mod bridge {
    /// A class in `torch.classes.graphbolt` that holds an [`Object`].
    #[derive(Debug)]
    enum Class {
        FusedCSCSamplingGraph,
        Graph,
        GraphPart,
        Batches,
        NameIndex,
    }

    /// The element type of a list or the value type of a dict.
    enum Item {
        Int,
        IntList,
        Text,
        Tensor,
        TensorList,
        TensorDict,
    }

    /// An op or a method. `index` is what to pass to `call`.
    #[derive(Clone)]
    struct Entry {
        index: usize,
        schema: String,
        /// It draws random numbers, as every op with a `seed` does.
        random: bool,
        /// It has a fake kernel.
        traceable: bool,
    }

    enum Status {
        Done,
        IndexError,
        RuntimeError,
        /// By a signal handler, whose exception is to be raised, or else by `_stop_calls`.
        Interrupted,
    }

    struct Outcome {
        status: Status,
        message: String,
    }

    extern "Rust" {
        type Object;

        fn class_name(cls: Class) -> String;
        fn ops() -> Vec<Entry>;
        fn methods(cls: Class) -> Vec<Entry>;

        // Each of these pushes one value, unless it fails.
        fn call(index: usize, arguments: &Stack, out: Pin<&mut Stack>) -> Outcome;
        fn get_state(object: &Object, out: Pin<&mut Stack>) -> Outcome;
        fn from_state(cls: Class, state: &Value, out: Pin<&mut Stack>) -> Outcome;
    }

    unsafe extern "C++" {
        include!("graphbolt/cpp/values.h");

        type Value;
        type Stack;
        #[namespace = "at"]
        #[cxx_name = "Tensor"]
        type AtTensor = crate::runtime::torch::AtTensor;

        fn new_stack() -> UniquePtr<Stack>;
        /// Replaces the arguments with the results.
        fn call_op(name: &str, stack: Pin<&mut Stack>) -> Result<()>;
        /// Runs the handlers of Python's pending signals, and keeps the exception if there is one.
        fn signal_handler_raises() -> bool;
        fn depth(stack: &Stack) -> usize;
        fn peek(stack: &Stack, position: usize) -> Result<&Value>;

        fn is_none(value: &Value) -> bool;
        fn is_int(value: &Value) -> bool;
        fn is_tensor(value: &Value) -> bool;
        fn to_bool(value: &Value) -> Result<bool>;
        fn to_int(value: &Value) -> Result<i64>;
        fn to_float(value: &Value) -> Result<f64>;
        fn to_text(value: &Value) -> Result<&CxxString>;
        fn to_tensor(value: &Value) -> Result<&AtTensor>;
        fn to_object(value: &Value) -> Result<&Object>;
        /// A list's or tuple's elements, or a dict's keys and values in turn.
        fn to_items(value: &Value) -> Result<UniquePtr<Stack>>;

        fn push_none(stack: Pin<&mut Stack>);
        fn push_bool(stack: Pin<&mut Stack>, value: bool);
        fn push_int(stack: Pin<&mut Stack>, value: i64);
        fn push_text(stack: Pin<&mut Stack>, value: &str);
        fn push_tensor(stack: Pin<&mut Stack>, value: &AtTensor);
        fn push_object(stack: Pin<&mut Stack>, cls: Class, value: Box<Object>);
        // These replace the values on top of the stack with one that holds them.
        fn pack_tuple(stack: Pin<&mut Stack>, count: usize);
        fn pack_list(stack: Pin<&mut Stack>, count: usize, item: Item);
        fn pack_dict(stack: Pin<&mut Stack>, count: usize, item: Item);
        fn pack_subgraph(stack: Pin<&mut Stack>);
    }
}
