//! How the errors of every crate tell a program what went wrong, and what it can do next.

use crate::Offset;

/// The group that an error belongs to. The command's exit codes and Python's exception classes
/// follow these groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// The operating system, the disk or the network failed.
    System,
    /// An argument, a setting or the input is wrong.
    Invalid,
    /// Stored data is bad.
    Corrupt,
    /// Someone else is writing, or could be.
    Locked,
    /// What was asked for does not exist.
    NotFound,
    /// The request is fine, but not in the state that the session is in.
    Refused,
}

/// Everything about an error that a program can branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct ErrorClass {
    /// The group that the error belongs to.
    pub kind: ErrorKind,
    /// The error's stable name for logs and scripts, such as `journal_locked`.
    pub code: &'static str,
    /// Whether the same call, on the same handle, may work later.
    pub is_retryable: bool,
    /// Whether the handle is of no more use, so that the session must be opened again.
    pub needs_reopen: bool,
    /// The record that the error is about, if it is about one.
    pub offset: Option<Offset>,
}

impl ErrorKind {
    /// The class of an error of this kind that has the stable name `code`. Unless the result is
    /// changed, it says that a retry won't help and that the handle can still be used.
    pub const fn named(self, code: &'static str) -> ErrorClass {
        ErrorClass { kind: self, code, is_retryable: false, needs_reopen: false, offset: None }
    }
}

impl ErrorClass {
    /// Sets whether the same call may work later.
    pub const fn retryable(self, is_retryable: bool) -> Self {
        Self { is_retryable, ..self }
    }

    /// Sets whether the session must be opened again.
    pub const fn reopen(self, needs_reopen: bool) -> Self {
        Self { needs_reopen, ..self }
    }

    /// Sets the record that the error is about.
    pub fn at(self, offset: impl Into<Option<Offset>>) -> Self {
        Self { offset: offset.into(), ..self }
    }
}

/// An error that has an [`ErrorClass`]. The errors of all our crates implement this trait, so one
/// function can report any of them.
///
/// ```
/// use journal_core::{Classify, ErrorClass, ErrorKind, EventError};
///
/// #[derive(Debug, thiserror::Error)]
/// pub enum UploadError {
///     #[error("the server is busy")]
///     Busy,
///     #[error(transparent)]
///     Event(EventError),
/// }
///
/// impl Classify for UploadError {
///     fn class(&self) -> ErrorClass {
///         match self {
///             Self::Busy => ErrorKind::System.named("busy").retryable(true),
///             Self::Event(error) => error.class(),
///         }
///     }
/// }
///
/// journal_core::error_methods!(UploadError);
///
/// assert!(UploadError::Busy.is_retryable());
/// assert_eq!(UploadError::Event(EventError::TooLarge).code(), "too_large");
/// ```
pub trait Classify: std::error::Error {
    /// The class of this error.
    fn class(&self) -> ErrorClass;
}

/// Gives an error type that implements [`Classify`] one method for each field of its
/// [`ErrorClass`], so that a caller can write `error.code()` without importing the trait.
#[macro_export]
macro_rules! error_methods {
    ($error:ty) => {
        impl $error {
            /// The error's stable name for logs and scripts, such as `journal_locked`.
            pub fn code(&self) -> &'static str {
                $crate::Classify::class(self).code
            }

            /// The group that the error belongs to.
            pub fn kind(&self) -> $crate::ErrorKind {
                $crate::Classify::class(self).kind
            }

            /// Whether the same call, on the same handle, may work later: for example once the disk
            /// has room, the other writer has finished or the network is back.
            pub fn is_retryable(&self) -> bool {
                $crate::Classify::class(self).is_retryable
            }

            /// Whether the handle is of no more use, so that the session must be opened again.
            pub fn needs_reopen(&self) -> bool {
                $crate::Classify::class(self).needs_reopen
            }

            /// The record that the error is about, if it is about one.
            pub fn offset(&self) -> Option<$crate::Offset> {
                $crate::Classify::class(self).offset
            }
        }
    };
}
