//! Safe wrappers for the system calls that neither nix nor rustix wraps safely.
//!
//! This is the only folder of wardsh in which `unsafe` is allowed. Every function that it exports
//! is safe to call with any arguments.
#![allow(unsafe_code)]

pub mod child;
mod errno;
pub mod fd;
mod fork;
pub mod landlock;
pub mod mount;
pub mod net;
pub mod scm_rights;
pub mod seccomp;
pub mod signal;
pub mod spawn;
