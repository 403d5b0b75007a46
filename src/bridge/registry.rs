//! The list of ops and methods, and how a closure is called on torch's stack.

use std::pin::Pin;

use super::ffi::{self, Class, Entry, Stack};
use super::value::{FromValue, IntoValue};
use crate::Result;

/// A closure from arguments that torch can pass to a result that it can take.
pub(super) trait Handler<Arguments>: Send + Sync + 'static {
    const ARITY: usize;

    fn call(&self, arguments: &Stack, out: Pin<&mut Stack>) -> Result<()>;
}

macro_rules! impl_handler {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl_handler!(@one $first $($rest)*);
        impl_handler!($($rest)*);
    };
    (@one $($argument:ident)+) => {
        impl<Function, Output, $($argument),+> Handler<($($argument,)+)> for Function
        where
            Function: Fn($($argument),+) -> Result<Output> + Send + Sync + 'static,
            Output: IntoValue,
            $($argument: FromValue),+
        {
            const ARITY: usize = [$(stringify!($argument)),+].len();

            fn call(&self, arguments: &Stack, out: Pin<&mut Stack>) -> Result<()> {
                let mut positions = 0..;
                let mut next = || ffi::peek(arguments, positions.next().unwrap_or_default());
                self($($argument::from_value(next()?)?),+)?.push(out);
                Ok(())
            }
        }
    };
}

impl_handler!(A B C D E F G H I J K L);

type Call = Box<dyn Fn(&Stack, Pin<&mut Stack>) -> Result<()> + Send + Sync>;

#[derive(Default)]
pub(super) struct Registry(Vec<(Option<Class>, String, Call)>);

impl Registry {
    /// In a schema, `$Name` stands for the class `torch.classes.graphbolt.Name`.
    pub(super) fn op<Arguments>(&mut self, schema: &str, handler: impl Handler<Arguments>) {
        self.add(None, schema, handler);
    }

    /// The schema leaves out `self`, which is the closure's first parameter. A method has one
    /// result, so a tuple takes double brackets.
    pub(super) fn method<Arguments>(
        &mut self,
        class: Class,
        schema: &str,
        handler: impl Handler<Arguments>,
    ) {
        let schema =
            schema.replacen('(', &format!("(${class:?} self, "), 1).replacen(", )", ")", 1);
        self.add(Some(class), &schema, handler);
    }

    fn add<Arguments, H: Handler<Arguments>>(
        &mut self,
        class: Option<Class>,
        schema: &str,
        handler: H,
    ) {
        let call = move |arguments: &Stack, out: Pin<&mut Stack>| {
            assert_eq!(ffi::depth(arguments), H::ARITY, "a closure does not follow its schema");
            handler.call(arguments, out)
        };
        self.0.push((
            class,
            schema.replace('$', "__torch__.torch.classes.graphbolt."),
            Box::new(call),
        ));
    }

    /// The methods of `class`, or else the ops.
    pub(super) fn entries(&self, class: Option<Class>) -> Vec<Entry> {
        let entries = self.0.iter().enumerate().filter(|(_, entry)| entry.0 == class);
        entries.map(|(index, entry)| Entry { index, schema: entry.1.clone() }).collect()
    }

    pub(super) fn call(&self, index: usize, arguments: &Stack, out: Pin<&mut Stack>) -> Result<()> {
        self.0[index].2(arguments, out)
    }
}
