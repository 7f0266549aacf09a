//! HTTP and HTTPS, for a program that has a placeholder in place of its credential.
//!
//! `proxy` takes each request through the same steps, and is the place to start reading. What
//! differs between APIs is behind the trait in `api`: how a request is authenticated, and whether
//! it is a change. `swap` implements that for a token in a header, with `classify` and `graphql`.
//!
//! A host may echo the real credential, so each reply passes `scrub` on its way back.
//!
//! `downloads` is a second, simpler proxy, for the shell. It has no credential to put in.

mod api;
mod classify;
mod client;
mod downloads;
mod echo;
mod graphql;
mod kubernetes;
mod limits;
mod proxy;
mod range;
mod scrub;
mod swap;
mod tls;

pub use self::classify::{Verdict, classify};
pub use self::downloads::Downloads;
pub use self::graphql::only_queries;
pub use self::swap::Swap;
