//! A sandbox for machines that allow no user namespaces.
//!
//! Landlock cannot hide one file in a folder that it allows, and without namespaces there are no
//! mounts to do it. So the filter stops each system call that names a file, a socket or a process,
//! and a second wardsh, the warden, carries it out as the plan's mounts would have had it. The
//! warden acts on its own copy of each argument, so changing one after the check gains nothing. It
//! is itself under the sandbox's Landlock rules, with no capability.
//!
//! This file is the supervisor's side.

mod calls;
mod files;
mod layout;
mod process;
mod sockets;
mod view;

use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use self::layout::Layout;
pub use self::process::run;
use self::sockets::Reach;
use super::landlock::{self, Ruleset};
use super::program::Program;
use super::renewal::Renewal;
use super::{
    Guard, Leader, Network, Plan, SOCKET, Sandbox, Started, Watch, descriptors, init, recipe,
};
use crate::failure::{Cannot, Failure, Result};

/// wardsh is the warden when it is started under this name.
pub const NAME: &str = "wardsh-warden";

/// The first message has this in a file, then the ruleset, the relay and the renewal socket. One
/// message for each stream follows.
#[derive(Serialize, Deserialize)]
struct Order {
    layout: Layout,
    guards: Vec<(PathBuf, Guard)>,
    reach: Reach,
    is_tool: bool,
    program: PathBuf,
    argv: Vec<Vec<u8>>,
    env: Vec<Vec<u8>>,
    credential_file: Option<Vec<u8>>,
    cwd: PathBuf,
    max_open_files: u32,
    max_processes: u32,
    streams: Vec<RawFd>,
    lasts: bool,
    has_terminal: bool,
}

pub(super) async fn start(plan: &Plan, program: Program) -> Result<Started> {
    // In memory, because a tool may write its credential to its scratch folder.
    let root = tempfile::Builder::new()
        .prefix("wardsh-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir_in("/dev/shm");
    let root = root.map_err(|cause| {
        Failure::error(format!("without user namespaces wardsh needs a writable /dev/shm: {cause}"))
    })?;
    let layout = Layout::build(plan, root.path()).cannot("lay out the sandbox's own files")?;
    let listen = || {
        let socket = std::os::unix::net::UnixListener::bind(layout.on_host(SOCKET.as_ref()))?;
        socket.set_nonblocking(true).map(|()| OwnedFd::from(socket))
    };
    let shims = plan.shims.then(listen).transpose().cannot("open the shims' socket")?;
    let ruleset = Ruleset::new(landlock::READ)?;
    layout.allow(plan, &ruleset)?;
    ruleset.allow_programs(&plan.executable)?;
    program.own_streams(plan).for_each(|stream| ruleset.allow_stream(stream));

    let order = Order {
        guards: plan.guards.clone(),
        reach: Reach {
            any: plan.network == Network::Any,
            gateway: matches!(plan.network, Network::Gateway { .. }),
            loopback: plan.shares_loopback,
        },
        is_tool: !plan.shims,
        program: layout.on_host(&plan.program),
        argv: program.argv.0.iter().map(|string| string.to_vec()).collect(),
        env: program.env.0.iter().map(|entry| layout.variable(entry)).collect(),
        credential_file: program.credential_file.as_ref().map(|content| content.to_vec()),
        cwd: layout.on_host(&plan.cwd),
        max_open_files: plan.max_open_files,
        // Here the kernel counts all of the user's processes, and not just the sandbox's.
        max_processes: plan.max_processes.saturating_add(processes_now().unwrap_or(u32::MAX)),
        streams: program.streams.iter().map(|(number, _)| *number).collect(),
        lasts: plan.lasts,
        has_terminal: program.has_terminal(plan),
        layout,
    };
    let confine = recipe::confine(&order.cwd, order.max_processes, order.max_open_files)?;
    let text = serde_json::to_vec(&order).map(Zeroizing::new).cannot("describe the sandbox")?;
    drop(Zeroizing::new((order.env, order.credential_file)));
    let (warden, [control, relay, renewal]) =
        spawn(&text, &ruleset, program).cannot("start the warden")?;

    let (path, folder) = (root.path().to_owned(), std::fs::File::open(root.path()));
    let mut sandbox = Sandbox::new(Leader { pid: warden, root: Some(root) }, control, plan)?;
    let listener = sandbox
        .ready(&mut Vec::new())
        .await?
        .map_err(|report| init::failure(report, &[], &confine))?;
    sandbox.renewal = folder.ok().map(|root| Renewal { socket: renewal, root: root.into() });
    let watch = Watch::new(listener, Some((relay, path))).cannot("watch the sandbox")?;
    Ok(Started { sandbox, watch, shims, gateway: Default::default(), backend: "syscall-proxy" })
}

fn processes_now() -> Option<u32> {
    std::fs::read_to_string("/proc/loadavg").ok()?.split(['/', ' ']).nth(4)?.parse().ok()
}

/// A new program, not a fork, so that it has none of the supervisor's credentials in its memory.
fn spawn(
    order: &[u8],
    ruleset: &Ruleset,
    program: Program,
) -> std::io::Result<(Pid, [OwnedFd; 3])> {
    let [control, relay, renewal] =
        [descriptors::pair()?, descriptors::pair()?, descriptors::pair()?];
    let order = descriptors::in_memory(order)?;
    descriptors::send(
        control.0.as_fd(),
        &[0],
        &[order.as_fd(), ruleset.fd.as_fd(), relay.1.as_fd(), renewal.1.as_fd()],
    )?;
    for (_, stream) in &program.streams {
        descriptors::send(control.0.as_fd(), &[0], &[stream.as_fd()])?;
    }
    let mut command = Command::new("/proc/self/exe");
    let warden = command
        .arg0(NAME)
        .env_clear()
        .stdin(control.1)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok((Pid::from_child(&warden), [control.0, relay.0, renewal.0]))
}
