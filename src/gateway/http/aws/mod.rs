//! AWS: the program signs with placeholder keys, and the gateway signs again with the real ones.

mod operation;
mod signature;

pub use self::operation::{classify, operation_of};
pub use self::signature::{SESSION_HEADER, Scope, sign_again};
