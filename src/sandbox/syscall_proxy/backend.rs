//! The supervisor's side: lays out the sandbox's own files, starts the proxy and sends it its order.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use rustix::net::{self, Shutdown};
use rustix::process::Pid;
use tempfile::TempDir;

use super::filter::MappedCode;
use super::layout::Layout;
use super::loopback::Loopback;
use super::mediator::Relayed;
use super::order::Order;
use super::process;
use super::sockets::NetworkAccess;
use crate::failure::{Cannot, Failure};
use crate::policy::{SOCKET, Spec};
use crate::registry::Network;
use crate::sandbox::backend::{Backend, Started};
use crate::sandbox::descriptors;
use crate::sandbox::handle::{Sandbox, Teardown};
use crate::sandbox::landlock::{Reading, Ruleset};
use crate::sandbox::message::Attachments;
use crate::sandbox::program::{Invocation, Program};
use crate::sandbox::requests::Monitor;
use crate::sandbox::seccomp_notify::Notifications;
use crate::sandbox::start_error::StartError;
use crate::sandbox::sys::spawn::Reaper;
use crate::sandbox::wire_guards::WireGuards;
use crate::sandbox::wire_path::WirePath;

pub struct SyscallProxy;

impl Backend for SyscallProxy {
    const NAME: &'static str = "syscall-proxy";

    async fn build(&self, spec: &Spec, program: &Program) -> Result<Started, StartError> {
        let folder = create_root()?;
        let root = folder.path().to_owned();
        let own_files = File::open(&root).cannot("open the sandbox's own files")?.into();
        let layout = Layout::build(spec, &program.own_files, &root)
            .cannot("lay out the sandbox's own files")?;
        let mut shims = None;
        if spec.has_shims() {
            shims = Some(listen_for_shims(&layout).cannot("open the shims' socket")?);
        }

        let ruleset = Ruleset::new(Reading::Restricted)?;
        layout.add_landlock_rules(spec, &ruleset).cannot("add a Landlock rule")?;
        ruleset.allow_programs(spec.exec())?;
        ruleset.allow_streams(program);

        let (relay, proxy_relay) = descriptors::pair().cannot("open a socket")?;
        let (request_socket, proxy_request_socket) = descriptors::pair().cannot("open a socket")?;
        let is_shared = *spec.network() == Network::Any || spec.may_share_loopback();
        let own_loopback =
            (!is_shared).then(Loopback::random).transpose().cannot("choose an address")?;
        let mut attachments = Attachments::default();
        let order = Order {
            guards: WireGuards::new(spec.guards()),
            network: NetworkAccess {
                any: *spec.network() == Network::Any,
                gateway: matches!(spec.network(), Network::Hosts(_)) || spec.is_screened(),
                own_loopback,
                publishes: own_loopback.is_some() && !spec.published_ports().is_empty(),
            },
            // The allowlist of programs is a boundary for a tool, and a guard rail for the shell.
            mapped_code: if spec.runs_agents_code() {
                MappedCode::Unchecked
            } else {
                MappedCode::Checked
            },
            ruleset: ruleset.attach(&mut attachments),
            invocation: on_host(&program.invocation, &layout),
            credential_file: program.credential_file.clone(),
            streams: program.attach_streams(&mut attachments),
            relay: attachments.add(&proxy_relay),
            request_socket: attachments.add(&proxy_request_socket),
            layout,
        };

        let teardown = Box::new(AskProxy { _root: folder });
        let sandbox =
            Sandbox::spawn_monitor(process::NAME, Reaper::Subreaper, teardown, &program.invocation)
                .cannot("start the syscall proxy")?;
        sandbox.send_order(&order, attachments)?;

        let handover = sandbox.wait_until_ready().await?;
        let mediator =
            Relayed { root, own_loopback, relay: relay.try_clone().cannot("watch the sandbox")? };
        let notifications = Notifications::new(handover.seccomp_listener, relay, mediator)
            .cannot("watch the sandbox")?;
        Ok(Started {
            sandbox,
            notifications,
            monitor: Monitor {
                socket: request_socket.into(),
                own_files,
                watched: Default::default(),
            },
            shims,
            gateway: handover.gateway,
            backend: Self::NAME,
        })
    }
}

/// Killing the proxy would leave the sandbox's processes running, so the proxy kills them itself.
/// It does so when its control socket ends, which also happens if the supervisor dies.
struct AskProxy {
    /// The proxy removes this folder. If it was killed first, dropping this does.
    _root: TempDir,
}

impl Teardown for AskProxy {
    fn kill_all(&self, _proxy: Pid, control: BorrowedFd) {
        let _ = net::shutdown(control, Shutdown::Write);
    }
}

/// The folder is in memory, because a tool may write its credential to its scratch folder.
fn create_root() -> Result<TempDir, Failure> {
    let folder = tempfile::Builder::new()
        .prefix("wardsh-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in("/dev/shm");
    folder.map_err(|cause| {
        Failure::error(format!("without user namespaces wardsh needs a writable /dev/shm: {cause}"))
    })
}

fn listen_for_shims(layout: &Layout) -> io::Result<OwnedFd> {
    let socket = UnixListener::bind(layout.on_host(Path::new(SOCKET)))?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

fn on_host(invocation: &Invocation, layout: &Layout) -> Invocation {
    // Without a user namespace, the kernel counts all of the user's processes against the limit.
    let already_running = processes_on_machine().unwrap_or(u32::MAX);
    Invocation {
        path: WirePath::new(layout.on_host(&invocation.path)),
        argv: invocation.argv.clone(),
        env: invocation.env.iter().map(|variable| layout.variable_on_host(variable)).collect(),
        cwd: WirePath::new(layout.on_host(&invocation.cwd)),
        max_processes: invocation.max_processes.saturating_add(already_running),
        max_open_files: invocation.max_open_files,
        has_terminal: invocation.has_terminal,
    }
}

fn processes_on_machine() -> Option<u32> {
    // The fourth field is `RUNNABLE/TOTAL`.
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    let (_, total) = load.split(' ').nth(3)?.split_once('/')?;
    total.parse().ok()
}
