use crate::sys;
use std::ffi::{c_char, CStr, CString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument breaks the call's contract.
    Invalid,
    /// A valid request that this build or device cannot serve.
    Unsupported,
    /// On the host or the device.
    OutOfMemory,
    /// There is no driver or no such device, or the device was refused.
    NoDevice,
    /// The driver reported a failure.
    Device,
    /// A kernel's image could not be built or verified.
    Emit,
    /// An earlier op was given an index out of range.
    Index,
    /// A file could not be read or written.
    Io,
    /// A file is damaged, or is not of the expected kind.
    Format,
    /// A fault in the library, or a kind that this crate does not know.
    Internal,
}

/// A failure, with the library's message. The call that failed changed nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of a call into the library.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Error { kind: ErrorKind::Invalid, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) fn check(status: sys::sm86t_status) -> Result<()> {
    let kind = match status {
        sys::SM86T_OK => return Ok(()),
        sys::SM86T_ERROR_INVALID => ErrorKind::Invalid,
        sys::SM86T_ERROR_UNSUPPORTED => ErrorKind::Unsupported,
        sys::SM86T_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        sys::SM86T_ERROR_NO_DEVICE => ErrorKind::NoDevice,
        sys::SM86T_ERROR_DEVICE => ErrorKind::Device,
        sys::SM86T_ERROR_EMIT => ErrorKind::Emit,
        sys::SM86T_ERROR_INDEX => ErrorKind::Index,
        sys::SM86T_ERROR_IO => ErrorKind::Io,
        sys::SM86T_ERROR_FORMAT => ErrorKind::Format,
        _ => ErrorKind::Internal,
    };
    // SAFETY: the message is never null, and lasts until this thread's next failing call.
    let message = unsafe { string_at(sys::sm86t_last_error()) };
    Err(Error { kind, message })
}

/// # Safety
/// `text` must point to a C string.
pub(crate) unsafe fn string_at(text: *const c_char) -> String {
    CStr::from_ptr(text).to_string_lossy().into_owned()
}

pub(crate) fn c_string(text: impl AsRef<Path>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_os_str().as_bytes())
        .map_err(|_| Error::invalid(format!("{text:?} has a null character")))
}
