//! The warden's own process. It starts the program, answers its system calls, and ends every
//! process of the sandbox when the program or the supervisor has ended.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock, mpsc};
use std::thread;

use nix::sys::signal::SigSet;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::Order;
use super::calls::{self, Op};
use super::sockets::{self, Reach};
use super::view::{self, View};
use crate::sandbox::call::{Answer, Call};
use crate::sandbox::init::{self, Init, Inside};
use crate::sandbox::program::CStrings;
use crate::sandbox::{CREDENTIAL_FILE, descriptors, recipe, renewal, sys, tree};

type Wait = Box<dyn FnOnce(&Call) -> Result<Answer> + Send>;

pub enum Reply {
    Now(Answer),
    /// It may wait for another process of the sandbox, so it needs a thread.
    Later(Wait),
    /// The supervisor answers.
    Supervisor,
    /// With the cause and the fix.
    Refusal(&'static str),
}

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Self {
        Self::Now(answer)
    }
}

/// Its stdin is the socket to the supervisor.
pub fn run() -> io::Result<()> {
    SigSet::all().thread_set_mask()?;
    process::setsid()?;
    process::set_child_subreaper(Some(Pid::INIT))?;
    let none = CapabilitySet::empty();
    rustix::thread::set_no_new_privs(true)?;
    rustix::thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?;

    let control = Arc::new(io::stdin().as_fd().try_clone_to_owned()?);
    let fds = <[OwnedFd; 4]>::try_from(descriptors::wait_for(&control, &mut [0])?.1);
    let [text, ruleset, relay, renewals] = fds.map_err(|_| io::ErrorKind::InvalidData)?;
    let mut json = zeroize::Zeroizing::new(Vec::new());
    std::fs::File::from(text).read_to_end(&mut json)?;
    let order: Order = serde_json::from_slice(&json)?;
    let root = order.layout.root.clone();
    let kept = keep(order, &control, [ruleset, relay, renewals]);
    end(&root, || match kept {
        Ok(status) => report(&control, [init::ENDED, status, 0]),
        Err(cause) => report(
            &control,
            [init::PROCESS_FAILED, cause.raw_os_error().unwrap_or(nix::libc::EIO), 0],
        ),
    })
}

fn report(control: &OwnedFd, report: [i32; 3]) {
    let _ = descriptors::send(control.as_fd(), report.map(i32::to_ne_bytes).as_flattened(), &[]);
}

/// Returns the program's wait status.
fn keep(
    mut order: Order,
    control: &Arc<OwnedFd>,
    [ruleset, relay, renewals]: [OwnedFd; 3],
) -> io::Result<i32> {
    let mut streams = Vec::new();
    for &number in &order.streams {
        streams.extend(descriptors::wait_for(control, &mut [0])?.1.pop().map(|fd| (number, fd)));
    }
    let (root, mut view) = (order.layout.root.clone(), View::new(order.layout.clone()));
    order.guards.iter().try_for_each(|(path, guard)| view.guard(path, *guard))?;
    if let Some(content) = order.credential_file.take() {
        let file = descriptors::in_memory(&content)?;
        file.set_permissions(PermissionsExt::from_mode(0o600))?;
        view.held.push((CREDENTIAL_FILE.into(), file.into()));
    }
    for (number, stream) in
        streams.iter().filter(|(number, _)| order.lasts && (*number > 0 || order.has_terminal))
    {
        let name = if *number == 0 { "/dev/tty" } else { "" };
        view.held.push((name.into(), descriptors::reopen(stream, OFlags::PATH)?));
    }
    let view = Arc::new(RwLock::new(view));

    // Landlock binds one thread. This one stays free to end the processes and remove the folder.
    let ((started, start), its_control, its_view) =
        (mpsc::channel(), control.clone(), view.clone());
    thread::Builder::new().spawn(move || {
        let reach = order.reach;
        let (program, listener) = match start_program(order, streams, &ruleset, &its_control) {
            Ok((program, listener)) => (Ok(program), listener),
            Err(cause) => (Err(cause), None),
        };
        let _ = started.send(program);
        listener.into_iter().for_each(|listener| serve(listener, &its_view, reach, &relay));
    })?;
    let program = start.recv().map_err(io::Error::other)??;
    let control = control.clone();
    thread::Builder::new().spawn(move || {
        let _ = descriptors::wait_for(&control, &mut [0]);
        end(&root, || {})
    })?;
    Ok(init::supervise(program, || {
        let mut view = view.write().unwrap_or_else(PoisonError::into_inner);
        view.forget_paths();
        let _ = renewal::receive(renewals.as_fd(), |guard, at| {
            let path = Path::new("/").join(std::ffi::OsStr::from_bytes(at.to_bytes()));
            view.guard(&path, guard)
        });
    }))
}

/// The program takes the rules a second time, which puts this thread out of its reach.
fn start_program(
    order: Order,
    mut streams: Vec<(i32, OwnedFd)>,
    ruleset: &OwnedFd,
    control: &OwnedFd,
) -> io::Result<(Pid, Option<OwnedFd>)> {
    let other = |failure: crate::failure::Failure| io::Error::other(failure.message);
    let strings = |list: Vec<Vec<u8>>| CStrings(list.into_iter().map(Into::into).collect());
    let (argv, env) = (strings(order.argv), strings(order.env));
    let (ours, mut theirs) = descriptors::pair()?;
    let fds = streams.iter_mut().map(|(_, stream)| stream).chain([&mut theirs]);
    init::clear_the_way(order.streams.into_iter(), fds)?;
    descriptors::send(ours.as_fd(), &[0], &[])?;
    let confine =
        recipe::confine(&order.cwd, order.max_processes, order.max_open_files).map_err(other)?;
    let filter = calls::filter(order.is_tool);
    let init = Init {
        inside: Inside { control: theirs.as_fd(), ruleset: ruleset.as_fd() },
        program: &recipe::text(&order.program).map_err(other)?,
        argv: &argv.pointers(),
        env: &env.pointers(),
        has_terminal: order.has_terminal,
    };
    sys::landlock_enforce(ruleset.as_fd())?;
    let child = sys::vfork(&|| {
        sys::default_signal_actions();
        let streams = streams.iter().map(|(number, stream)| (*number, stream.as_fd()));
        init.become_program(confine.iter(), streams, || sys::seccomp_enforce(&filter))
    })?;
    process::umask(Mode::empty());

    let (mut message, mut listener) = (init::Report::default(), None);
    while let Ok((1.., mut fds)) = descriptors::receive(ours.as_fd(), message.as_flattened_mut()) {
        descriptors::send(
            control.as_fd(),
            message.as_flattened(),
            &fds.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
        )?;
        listener = listener.or(fds.pop());
    }
    Ok((child, listener))
}

fn serve(listener: OwnedFd, view: &RwLock<View>, reach: Reach, relay: &OwnedFd) {
    let listener = Arc::new(listener);
    loop {
        let Ok(raw) = sys::seccomp_receive(listener.as_fd(), false) else {
            // The caller was interrupted, or there is no process left.
            let mut state = [rustix::event::PollFd::new(&listener, rustix::event::PollFlags::IN)];
            let _ = rustix::event::poll(&mut state, None);
            if state[0].revents().contains(rustix::event::PollFlags::HUP) {
                return;
            } else {
                continue;
            }
        };
        let (call, view) = (
            Call { listener: listener.clone(), raw },
            view.read().unwrap_or_else(PoisonError::into_inner),
        );
        let reply = calls::decode(call.number(), raw.data.args).ok_or(Errno::NOSYS).and_then(
            |op| match op {
                Op::File(at, op) => view.carry_out(&call, at, op),
                Op::Socket => reach.make(&call, false),
                Op::Pair => reach.make(&call, true),
                Op::Connect => reach.connect(&call, &view),
                Op::Bind => sockets::bind(&call, &view),
                Op::Listen => reach.listen(&call),
                Op::WatchChildren(action) => Ok(restart_after_children(&call, action)),
                Op::Process(id) if is_inside(id) => Ok(Answer::Proceed.into()),
                Op::Process(_) => Err(Errno::SRCH),
            },
        );
        drop(view);
        let later = |wait: Wait| {
            let its_call = call.clone();
            thread::Builder::new()
                .spawn(move || its_call.answer(wait(&its_call)))
                .map(drop)
                .map_err(|_| Errno::AGAIN)
        };
        let answered = reply.and_then(|reply| match reply {
            Reply::Now(answer) => {
                call.answer(Ok(answer));
                Ok(())
            }
            Reply::Later(wait) => later(wait),
            Reply::Supervisor => sys::seccomp_relay(relay.as_fd(), &raw),
            Reply::Refusal(why) => later(Box::new(move |call| {
                call.say(format!("wardsh: refused: {why}\n").as_bytes());
                Err(Errno::ACCESS)
            })),
        });
        answered.unwrap_or_else(|errno| call.answer(Err(errno)));
    }
}

/// A signal can interrupt a call that waits for us, which no program expects of `stat`. Shells get
/// SIGCHLD all the time, so its handler is made to restart the call.
fn restart_after_children(call: &Call, action: u64) -> Reply {
    let (address, mut flags) = (action.wrapping_add(8), [0; 8]);
    if action != 0 && call.read(address, &mut flags).is_ok() {
        let _ = call.write(
            address,
            &(u64::from_ne_bytes(flags) | nix::libc::SA_RESTART as u64).to_ne_bytes(),
        );
    }
    Answer::Proceed.into()
}

/// `id` is as `kill` takes it. A group cannot reach beyond its session, so one member tells.
fn is_inside(id: i32) -> bool {
    let is_member = |process: &Pid| {
        process::getpgid(Some(*process)).is_ok_and(|group| group.as_raw_pid() == id.wrapping_neg())
    };
    match id {
        0 => true,
        1.. => view::is_inside(id),
        _ => id != -1 && tree::descendants(process::getpid()).iter().any(is_member),
    }
}

fn end(root: &Path, last_words: impl FnOnce()) -> ! {
    static ENDING: Mutex<()> = Mutex::new(());
    let _only_one = ENDING.lock();
    loop {
        tree::signal_all(&tree::stop_descendants(process::getpid()), Signal::KILL);
        if retry_on_intr(|| process::wait(WaitOptions::empty())).is_err() {
            break;
        }
    }
    remove(root);
    last_words();
    sys::exit(0)
}

/// Even what the program has closed to us.
fn remove(folder: &Path) {
    if std::fs::remove_dir_all(folder).is_err()
        && std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700)).is_ok()
    {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| remove(&entry.path()));
        let _ = std::fs::remove_dir_all(folder);
    }
}
