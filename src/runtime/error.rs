//! The crate's one error type.

use std::fmt;

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An index is out of range. Python sees `IndexError`, and `RuntimeError` for all others.
    Index,
    /// An argument is not valid, or the graph's arrays are inconsistent.
    Invalid,
    /// The result is too large to allocate.
    Memory,
    /// A call to the operating system failed.
    System,
    /// A torch call failed.
    Torch,
    /// A tensor is on a GPU, where the routine cannot read it.
    Device,
    /// The call was stopped by Ctrl-C or by the end of a loader's loop. Only calls that come
    /// through torch can be stopped.
    Interrupted,
}

/// A failed call. Its message names the argument, the offending value and what is allowed.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, String)>); // Boxed, so that a kernel's `Result` fits a register.

/// The result of every operation in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        Self(Box::new((kind, message)))
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Turns an `Index` error into `Invalid`, for the calls in which DGL raises `RuntimeError`.
    pub(crate) fn index_as_invalid(mut self) -> Self {
        if self.0.0 == ErrorKind::Index {
            self.0.0 = ErrorKind::Invalid;
        }
        self
    }

    /// Puts `context` in front of the message.
    pub(crate) fn within(self, context: impl fmt::Display) -> Self {
        Self::new(self.kind(), format!("{context}: {self}"))
    }

    fn from_torch(message: &str) -> Self {
        let cause = message.split("\nException raised from").next().unwrap_or(message);
        let cause = cause.trim_start_matches("Internal torch error: ");
        Self::new(ErrorKind::Torch, cause.trim().to_owned())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

impl From<tch::TchError> for Error {
    fn from(error: tch::TchError) -> Self {
        Self::from_torch(&error.to_string())
    }
}

impl From<cxx::Exception> for Error {
    fn from(error: cxx::Exception) -> Self {
        Self::from_torch(error.what())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::System, error.to_string())
    }
}

/// Makes an [`Error`] from a format string. It is `Invalid` unless a kind comes first.
macro_rules! error {
    ($kind:ident, $($format:tt)+) => {
        $crate::runtime::error::Error::new($crate::runtime::error::ErrorKind::$kind, format!($($format)+))
    };
    ($($format:tt)+) => {
        $crate::runtime::error::error!(Invalid, $($format)+)
    };
}

/// Returns [`error!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::runtime::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};
