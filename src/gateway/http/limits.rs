//! How large the head of a request or a reply may be.

/// The first line and the headers together. Common servers stop at 8 to 64 KiB.
pub const MAX_HEAD_BYTES: usize = 128 << 10;
/// Common servers stop at 100.
pub const MAX_HEADERS: usize = 200;

/// Completes "it has over …".
pub fn describe() -> String {
    format!("{MAX_HEADERS} headers or {} KiB of them", MAX_HEAD_BYTES >> 10)
}
