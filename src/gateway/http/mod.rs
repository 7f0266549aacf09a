//! HTTP and HTTPS, for a program that has a placeholder in place of its credential.
//!
//! `proxy` takes each request through the same steps, and is the place to start reading. What
//! differs between APIs is behind the trait in `api`: how a request is authenticated, and whether
//! it is a change. `swap` implements that for a token in a header, with `classify` and `graphql`.
//!
//! A change is taken into the `spool` and described by `change`, with `parts`, `shown` and `push`.
//! Once the write gate has let it go, `fate` reads from the reply what became of it.
//!
//! A host may echo the real credential, so each reply passes `scrub` on its way back.
//!
//! `downloads` is a second, simpler proxy, for the shell. It has no credential to put in.

mod api;
mod change;
mod classify;
mod client;
mod downloads;
mod echo;
mod fate;
mod graphql;
mod kubernetes;
mod limits;
mod parts;
mod proxy;
mod push;
mod range;
mod redirects;
mod scrub;
mod shown;
mod spool;
mod swap;
mod tls;

pub use self::change::{Context, describe};
pub use self::classify::{Verdict, classify};
pub use self::downloads::Downloads;
pub use self::fate::{Dialect, of_reply};
pub use self::graphql::only_queries;
pub use self::swap::Swap;
