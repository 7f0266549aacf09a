//! The back end for machines that allow no user namespaces.
//!
//! Landlock cannot hide one file in a folder that it allows, and without namespaces there are no
//! mounts to do that. So the seccomp filter suspends each system call that names a file, a socket
//! or a process, and the sandbox's monitor, the *proxy*, carries it out as if the spec's mounts were
//! there. The proxy acts on its own copy of each argument, so changing one after the check gains
//! nothing. It has no capability, and answers from threads that are under the sandbox's Landlock
//! rules.
//!
//! A call passes through `filter`, `decode` and `dispatch`, to `files`, `sockets` or `processes`.
//! `view` resolves each path, with the tables in `layout` and `guards`.

pub mod backend;
mod decode;
mod dispatch;
mod files;
mod filter;
mod guards;
mod layout;
mod loopback;
mod mediator;
mod order;
pub mod process;
mod processes;
mod reply;
mod resolved_path;
mod sockets;
mod trampoline;
mod view;
