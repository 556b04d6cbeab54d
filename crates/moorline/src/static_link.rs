//! What a statically linked GNU C library needs to be safe on any host.

use std::ffi::{c_char, c_int};

/// `cargo xtask dist` sets this. Naming it makes cargo build the program again, linked the other way.
const _: Option<&str> = option_env!("MOORLINE_STATIC");

/// Confines lookups to the built-in sources. Any other that `nsswitch.conf` names would be loaded
/// from the host along with the host's C library, which can crash. Call it before any thread starts.
#[expect(unsafe_code, reason = "glibc has no other way to set this")]
pub(crate) fn confine_name_lookups() {
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
    }
    if cfg!(target_feature = "crt-static") {
        for (database, sources) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
            // SAFETY: both strings end in NUL and live for good, and there is no other thread.
            unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
        }
    }
}
