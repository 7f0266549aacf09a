//! Turns the C convention for errors into a `Result`.

use rustix::io::{Errno, Result};

/// Call this directly on what a libc function returned, before anything else can change `errno`.
pub fn check(returned: impl Into<i64>) -> Result<i64> {
    let value = returned.into();
    if value < 0 {
        return Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw()));
    }
    Ok(value)
}
