//! The proxy's own process. It starts the program, and kills every process of the sandbox once the
//! program or the supervisor has ended.
//!
//! Landlock restricts single threads. The one that answers system calls is under the sandbox's
//! rules. The main thread and the one that watches the supervisor are not, so that they can apply
//! cover updates and remove the sandbox's folder.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock, mpsc};
use std::thread;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::dispatch::Dispatcher;
use super::filter;
use super::loopback::{AskedNames, Loopback};
use super::order::Order;
use super::view::View;
use crate::policy::CREDENTIAL_FILE;
use crate::sandbox::descriptors;
use crate::sandbox::landlock::Ruleset;
use crate::sandbox::memory;
use crate::sandbox::message::Received;
use crate::sandbox::monitor;
use crate::sandbox::process_tree;
use crate::sandbox::program::{Stream, WipedBytes};
use crate::sandbox::report::{Exit, Fault};
use crate::sandbox::requests::Requests;
use crate::sandbox::sys;
use crate::sandbox::wire_guards::WireGuards;

/// wardsh is the syscall proxy when it is started under this name.
pub const NAME: &str = "wardsh-syscall-proxy";

/// The thread that ends the sandbox holds this until the process exits.
static ENDING: Mutex<()> = Mutex::new(());

/// Its stdin is the control socket.
pub fn run() -> io::Result<()> {
    let control = monitor::begin()?;
    sys::child::drop_capabilities()?;
    let (order, received): (Order, _) = monitor::receive_order(&control)?;
    let root = order.layout.root.to_path_buf();
    let end = run_sandbox(order, received, &control);

    let _ending = ENDING.lock();
    tear_down(&root);
    let _ = monitor::report_end(&control, end);
    std::process::exit(0)
}

fn run_sandbox(order: Order, mut received: Received, control: &OwnedFd) -> Result<Exit, Fault> {
    let ruleset = Ruleset::take(order.ruleset, &mut received)?;
    let streams = monitor::take_streams(&order.streams, &mut received)?;
    let relay = received.take(order.relay)?;
    let request_socket = received.take(order.request_socket)?;

    let root = order.layout.root.to_path_buf();
    let mut view = View::new(order.layout);
    view.guard(&order.guards)?;
    if let Some(content) = order.credential_file {
        add_credential_file(&mut view, content)?;
    }
    add_streams(&mut view, &streams, order.invocation.has_terminal)?;
    let view = Arc::new(RwLock::new(view));

    memory::prepare_for_landlock()?;
    let filter = filter::assemble(order.mapped_code);
    let control_for_start = control.try_clone()?;
    let start = move || {
        // The child enforces the same rules once more. That nests its Landlock domain in this
        // thread's, so this thread can look into the sandbox's processes, but not the reverse.
        ruleset.enforce_on_this_thread()?;
        monitor::start_program(&control_for_start, order.invocation, streams, &filter, &ruleset)
    };
    let dispatcher = Dispatcher {
        view: view.clone(),
        network: order.network,
        asked_names: AskedNames::default(),
        relay,
    };
    let program = start_and_serve(start, dispatcher)?;
    exit_with_supervisor(control.try_clone()?, root)?;

    let state = State { view, own_loopback: order.network.own_loopback };
    Ok(monitor::wait_for_program(program, request_socket, &state)?)
}

/// What the supervisor's requests act on.
struct State {
    view: Arc<RwLock<View>>,
    own_loopback: Option<Loopback>,
}

impl Requests for State {
    fn servers(&self, port: u16) -> Vec<SocketAddr> {
        Vec::from_iter(
            self.own_loopback
                .and_then(|loopback| loopback.server((Ipv4Addr::LOCALHOST, port).into())),
        )
    }

    fn guard(&self, guards: &WireGuards) -> rustix::io::Result<()> {
        self.view.write().unwrap_or_else(PoisonError::into_inner).guard(guards)
    }

    fn changeable_entry(&self, path: &Path) -> rustix::io::Result<(OwnedFd, OsString)> {
        let entry =
            self.view.read().unwrap_or_else(PoisonError::into_inner).resolve_exactly(path)?;
        entry.changeable_entry().map(|(folder, name)| (folder, name.to_owned()))
    }
}

/// The credential never gets a name on the host, where another process of the user could read it.
fn add_credential_file(view: &mut View, content: WipedBytes) -> io::Result<()> {
    let file = descriptors::in_memory(&content.0)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    view.add_open_file(Some(Path::new(CREDENTIAL_FILE)), file.into());
    Ok(())
}

/// The view gets `O_PATH` descriptors, which do not keep a pipe open.
fn add_streams(view: &mut View, streams: &[Stream<OwnedFd>], has_terminal: bool) -> io::Result<()> {
    for stream in streams {
        if stream.number == 0 && has_terminal {
            let terminal = descriptors::reopen(&stream.fd, OFlags::PATH)?;
            view.add_open_file(Some(Path::new("/dev/tty")), terminal);
        } else if stream.may_reopen {
            view.add_open_file(None, descriptors::reopen(&stream.fd, OFlags::PATH)?);
        }
    }
    Ok(())
}

/// Calls `start` on a new thread, which then goes on to answer the program's system calls.
fn start_and_serve(
    start: impl FnOnce() -> Result<(Pid, OwnedFd), Fault> + Send + 'static,
    dispatcher: Dispatcher,
) -> Result<Pid, Fault> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || match start() {
        Ok((program, listener)) => {
            // The program has inherited the caller's umask. From now on, each file is created
            // with the umask of the process that asks for it.
            process::umask(Mode::empty());
            let _ = sender.send(Ok(program));
            dispatcher.serve(listener);
        }
        Err(fault) => {
            let _ = sender.send(Err(fault));
        }
    })?;
    receiver.recv().map_err(|_| Errno::SRCH)?
}

/// The supervisor sends nothing once the program runs, so a read returns only when the socket has ended.
fn exit_with_supervisor(control: OwnedFd, root: PathBuf) -> io::Result<()> {
    thread::Builder::new().spawn(move || {
        let _ = retry_on_intr(|| rustix::io::read(&control, &mut [0]));
        let _ending = ENDING.lock();
        tear_down(&root);
        std::process::exit(0)
    })?;
    Ok(())
}

/// Kills and reaps every process of the sandbox, and then removes its folder.
fn tear_down(root: &Path) {
    loop {
        let processes = process_tree::stop_descendants(process::getpid());
        process_tree::signal_and_continue(&processes, Signal::KILL);
        if retry_on_intr(|| process::wait(WaitOptions::empty())).is_err() {
            break;
        }
    }
    remove_folder(root);
}

/// This also removes folders from which the program has taken the owner's permissions.
fn remove_folder(folder: &Path) {
    if fs::remove_dir_all(folder).is_ok() {
        return;
    }
    if fs::set_permissions(folder, Permissions::from_mode(0o700)).is_err() {
        return;
    }
    let Ok(entries) = fs::read_dir(folder) else {
        return;
    };
    for entry in entries.flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            remove_folder(&entry.path());
        }
    }
    let _ = fs::remove_dir_all(folder);
}
