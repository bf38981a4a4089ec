//! The C ABI, and the crate's only unsafe code. `tests/abi.rs` checks the declarations against `acs.h`.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

unsafe extern "C" {
    safe fn acs_abi_version() -> u32;
    fn acs_runtime_new(
        config: *const c_char,
        config_len: usize,
        callbacks: *const c_void,
        error: *mut *mut c_char,
    ) -> u64;
    fn acs_call(
        runtime: u64,
        operation: *const c_char,
        arguments: *const c_char,
        arguments_len: usize,
        result_len: *mut usize,
    ) -> *mut c_char;
    fn acs_free(buffer: *mut c_char);
    safe fn acs_runtime_free(runtime: u64);
}

const ACS_NO_RUNTIME: u64 = 0;

pub(crate) fn abi_version() -> u32 {
    acs_abi_version()
}

/// Owns a runtime of the library, which any thread may use.
#[derive(Debug)]
pub(crate) struct Handle(u64);

/// For the operations that need no runtime.
pub(crate) static NO_RUNTIME: Handle = Handle(ACS_NO_RUNTIME);

impl Handle {
    /// The error is the library's JSON.
    pub(crate) fn load(config: &str) -> Result<Self, String> {
        let mut error = ptr::null_mut();
        // SAFETY: the library only borrows `config`, and takes null for no callbacks.
        match unsafe { acs_runtime_new(config.as_ptr().cast(), config.len(), ptr::null(), &mut error) } {
            // SAFETY: after a failure, `error` is a buffer of the library's.
            ACS_NO_RUNTIME => Err(unsafe { take(error) }),
            runtime => Ok(Self(runtime)),
        }
    }

    pub(crate) fn call(&self, operation: &CStr, arguments: &str) -> String {
        // SAFETY: the library only borrows both texts, takes null for the length, and always returns a buffer.
        unsafe {
            take(acs_call(self.0, operation.as_ptr(), arguments.as_ptr().cast(), arguments.len(), ptr::null_mut()))
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        acs_runtime_free(self.0);
    }
}

/// Copies a buffer and frees it. Bytes that are not UTF-8 give an empty text, which is no answer.
///
/// # Safety
///
/// `buffer` must be a NUL-terminated buffer that the library returned, and must not be used again.
unsafe fn take(buffer: *mut c_char) -> String {
    // SAFETY: the caller promises both.
    unsafe {
        let text = CStr::from_ptr(buffer).to_str().unwrap_or_default().to_owned();
        acs_free(buffer);
        text
    }
}
