//! The list of ops and methods, and how a closure is called on torch's stack.

use std::pin::Pin;

use super::ffi::{self, Class, Entry, Stack, Value};
use super::value::{FromValue, IntoValue};
use crate::runtime::error::{ErrorKind, Result};

/// The arguments of a call that are still to be read.
pub(super) struct Arguments<'a> {
    stack: &'a Stack,
    read: usize,
}

impl<'a> Arguments<'a> {
    pub(super) fn next<T: FromValue>(&mut self) -> Result<T> {
        T::from_value(self.next_value()?)
    }

    pub(super) fn next_value(&mut self) -> Result<&'a Value> {
        self.read += 1;
        Ok(ffi::peek(self.stack, self.read - 1)?)
    }
}

/// A closure's parameter: one argument, or a run of them.
pub(super) trait FromArguments: Sized {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self>;
}

impl<T: FromValue> FromArguments for T {
    fn take(arguments: &mut Arguments<'_>) -> Result<Self> {
        arguments.next()
    }
}

/// A closure from arguments that torch can pass to a result that it can take.
pub(super) trait Handler<Parameters>: Send + Sync + 'static {
    fn call(&self, stack: &Stack, out: Pin<&mut Stack>) -> Result<()>;
}

macro_rules! impl_handler {
    () => {
        impl_handler!(@one);
    };
    ($first:ident $($rest:ident)*) => {
        impl_handler!(@one $first $($rest)*);
        impl_handler!($($rest)*);
    };
    (@one $($argument:ident)*) => {
        impl<Function, Output, $($argument),*> Handler<($($argument,)*)> for Function
        where
            Function: Fn($($argument),*) -> Result<Output> + Send + Sync + 'static,
            Output: IntoValue,
            $($argument: FromArguments),*
        {
            fn call(&self, stack: &Stack, out: Pin<&mut Stack>) -> Result<()> {
                let arguments = &mut Arguments { stack, read: 0 };
                let result = self($($argument::take(arguments)?),*)?;
                assert_eq!(arguments.read, ffi::depth(stack), "a closure does not follow its schema");
                result.push(out);
                Ok(())
            }
        }
    };
}

impl_handler!(A B C D E F G H I J K L);

type Call = Box<dyn Fn(&Stack, Pin<&mut Stack>) -> Result<()> + Send + Sync>;

#[derive(Default)]
pub(super) struct Registry(Vec<(Option<Class>, Entry, Call)>);

impl Entry {
    /// Says that the op has a fake kernel.
    pub(super) fn traceable(&mut self) {
        self.traceable = true;
    }

    /// Says that the op draws random numbers, although its schema has no `seed`.
    pub(super) fn random(&mut self) {
        self.random = true;
    }
}

impl Registry {
    /// In a schema, `$Name` stands for the class `torch.classes.graphbolt.Name`.
    pub(super) fn op<P>(&mut self, schema: &str, handler: impl Handler<P>) -> &mut Entry {
        self.add(None, schema, handler)
    }

    /// The schema leaves out `self`, which is the closure's first parameter. A method has one
    /// result, so a tuple takes double brackets.
    pub(super) fn method<P>(&mut self, class: Class, schema: &str, handler: impl Handler<P>) {
        let schema =
            schema.replacen('(', &format!("(${class:?} self, "), 1).replacen(", )", ")", 1);
        self.add(Some(class), &schema, handler);
    }

    fn add<P>(
        &mut self,
        class: Option<Class>,
        schema: &str,
        handler: impl Handler<P>,
    ) -> &mut Entry {
        let (index, random) = (self.0.len(), schema.contains("? seed="));
        let schema = schema.replace('$', "__torch__.torch.classes.graphbolt.");
        let call = move |stack: &Stack, out: Pin<&mut Stack>| handler.call(stack, out);
        self.0.push((class, Entry { index, schema, random, traceable: false }, Box::new(call)));
        &mut self.0[index].1
    }

    /// The methods of `class`, or else the ops.
    pub(super) fn entries(&self, class: Option<Class>) -> Vec<Entry> {
        self.0.iter().filter(|entry| entry.0 == class).map(|entry| entry.1.clone()).collect()
    }

    pub(super) fn call(&self, index: usize, arguments: &Stack, out: Pin<&mut Stack>) -> Result<()> {
        let (_, entry, call) = &self.0[index];
        call(arguments, out).map_err(|error| match error.kind() {
            ErrorKind::Device => error.within(entry.schema.split('(').next().unwrap_or_default()),
            _ => error,
        })
    }
}
