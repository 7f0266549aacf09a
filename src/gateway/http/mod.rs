//! HTTP and HTTPS, for a program that has a placeholder in place of its credential.
//!
//! `proxy` takes each request through the same steps, and is the place to start reading. `swap`
//! authenticates with a token, and `classify` and `graphql` tell its reads from its changes. `aws`
//! does both for AWS's keys, and `oauth` serves a harness's login.
//!
//! A change is taken into the `spool` and described by `change`, with `parts`, `shown` and `push`.
//! Once the write gate has let it go, `fate` reads from the reply what became of it.
//!
//! A host may echo the real credential, so each reply passes `scrub` on its way back.
//!
//! `downloads` is a second, simpler proxy, for the shell. It has no credential to put in.

pub mod aws;
mod body;
mod change;
mod classify;
mod client;
mod downloads;
mod echo;
mod exchange;
mod fate;
mod graphql;
mod kubernetes;
mod limits;
mod oauth;
mod parts;
mod proxy;
mod push;
mod range;
mod redirects;
mod scrub;
mod serving;
mod shown;
mod spool;
mod swap;
pub mod websocket;

pub use self::body::boxed;
pub use self::change::{Context, describe};
pub use self::classify::{Verdict, classify};
pub use self::downloads::serve as serve_downloads;
pub use self::fate::{Dialect, of_reply};
pub use self::graphql::only_queries;
pub use self::proxy::serve;
pub use self::redirects::Redirects;
