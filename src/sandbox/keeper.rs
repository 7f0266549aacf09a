//! The program of a sandbox that lasts for a connection: it starts one bash for each command.
//!
//! All of them descend from it, so a later command can see and signal an earlier one's server. It
//! is as confined as they are, and the supervisor trusts nothing that it says.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use nix::libc;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::RecvFlags;
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitOptions};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::descriptors::{self, in_memory, receive_into};
use super::program::{CStrings, MAX_ARGUMENT};
use super::{sys, tree};

/// wardsh is the keeper when it is started under this name, with the path of bash.
pub const NAME: &str = "wardsh-session";

const GONE: &str =
    "wardsh: the working directory is gone, so this runs where the first command did";

/// The supervisor's end of one command. Dropping it while the command runs ends its processes.
pub struct Command {
    socket: AsyncFd<OwnedFd>,
    /// bash waits for a line from here.
    gate: io::PipeWriter,
    has_ended: AtomicBool,
}

impl Command {
    /// Starts bash, which runs nothing until `release`.
    pub fn start(
        keeper: &OwnedFd,
        text: &[u8],
        [stdout, stderr]: [OwnedFd; 2],
    ) -> io::Result<Self> {
        let ((ours, theirs), text) = (descriptors::pair()?, in_memory(text)?);
        let (stdin, gate) = io::pipe()?;
        descriptors::send(
            keeper.as_fd(),
            &[0],
            &[theirs.as_fd(), text.as_fd(), stdin.as_fd(), stdout.as_fd(), stderr.as_fd()],
        )?;
        Ok(Self { socket: descriptors::awaitable(ours)?, gate, has_ended: false.into() })
    }

    pub fn release(&self) {
        let _ = (&self.gate).write(b"\n");
    }

    /// Signals every process that the command started.
    pub fn signal(&self, signal: Signal) {
        let _ = descriptors::send(self.socket.as_fd(), &[signal.as_raw() as u8], &[]);
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Relaxed)
    }

    /// How it ended, and the working directory of the next. `None` if the keeper is gone.
    pub async fn wait(&self) -> Option<(ExitStatus, PathBuf)> {
        let mut report = vec![0; 4200];
        let receive = |socket: &OwnedFd| descriptors::receive(socket.as_fd(), &mut report);
        let (length, _) = self.socket.async_io(Interest::READABLE, receive).await.ok()?;
        let (status, cwd) = report[..length].split_first_chunk()?;
        self.has_ended.store(true, Ordering::Relaxed);
        Some((
            ExitStatus::from_raw(i32::from_ne_bytes(*status)),
            OsString::from_vec(cwd.to_vec()).into(),
        ))
    }
}

/// What one command leaves to the next.
#[derive(Clone)]
struct State {
    cwd: Vec<u8>,
    /// As bash's `export -p` prints them.
    exports: Vec<u8>,
}

struct Keeper {
    requests: OwnedFd,
    /// How many threads wait for one.
    idle: AtomicUsize,
    bash: CString,
    first_cwd: Vec<u8>,
    state: Mutex<State>,
}

fn quoted(text: &[u8]) -> Vec<u8> {
    shlex::bytes::try_quote(text).unwrap_or_default().into_owned()
}

/// Serves commands from stdin until that closes.
pub fn run(bash: OsString) -> io::Result<()> {
    let export = |(name, value): (OsString, OsString)| {
        [b"export ", name.as_bytes(), b"=", &quoted(value.as_bytes()), b"\n"].concat()
    };
    let state = State {
        cwd: std::env::current_dir()?.into_os_string().into_vec(),
        exports: std::env::vars_os().flat_map(export).collect(),
    };
    let (bash, first_cwd) = (CString::new(bash.into_vec())?, state.cwd.clone());
    // bash would complain at each start once that folder is gone.
    std::env::set_current_dir("/")?;
    let requests = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let (state, idle) = (Mutex::new(state), AtomicUsize::new(1));
    let keeper = Arc::new(Keeper { requests, idle, bash, first_cwd, state });
    loop {
        keeper.take_request()?;
        keeper.idle.fetch_add(1, Ordering::Relaxed);
    }
}

impl Keeper {
    /// Each command has a thread. One is kept waiting, since making it would delay bash.
    fn take_request(self: &Arc<Self>) -> io::Result<()> {
        let mut fds = [const { None }; 5];
        let receive =
            || receive_into(self.requests.as_fd(), &mut [0], RecvFlags::empty(), &mut fds);
        if retry_on_intr(receive)? == 0 {
            std::process::exit(0);
        }
        if self.idle.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.add_thread();
        }
        let [Some(socket), Some(text), Some(stdin), Some(stdout), Some(stderr)] = fds else {
            return Ok(());
        };
        let mut complaints = File::from(stderr);
        let streams = [stdin.as_fd(), stdout.as_fd(), complaints.as_fd()];
        let status = self.serve(&socket, text.into(), streams).unwrap_or_else(|cause| {
            let _ = writeln!(complaints, "wardsh: cannot start bash: {cause}");
            125 << 8
        });
        drop((stdout, complaints));
        let report = [&status.to_ne_bytes()[..], &self.state().cwd].concat();
        let _ = descriptors::send(socket.as_fd(), &report, &[]);
        Ok(())
    }

    /// If that fails, the next command waits until a thread is free.
    fn add_thread(self: &Arc<Self>) {
        let (keeper, order) = (self.clone(), Ordering::Relaxed);
        self.idle.fetch_add(1, order);
        let work = move || {
            let stays = |idle| (idle < 2).then_some(idle + 1);
            while keeper.take_request().is_ok()
                && keeper.idle.fetch_update(order, order, stays).is_ok()
            {}
        };
        if std::thread::Builder::new().spawn(work).is_err() {
            self.idle.fetch_sub(1, order);
        }
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the wait status.
    fn serve(&self, socket: &OwnedFd, mut text: File, streams: [BorrowedFd; 3]) -> io::Result<i32> {
        let path = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let mut command = Vec::new();
        if text.read_to_end(&mut command)? > MAX_ARGUMENT {
            command = format!(". {}", path(&text)).into();
        }
        let State { cwd, exports } = self.state().clone();

        // bash reads this file first. It notes the state there now, and again as it exits.
        let notes = in_memory(b"")?;
        let note = format!(
            r#"{{ builtin pwd; builtin printf "\0"; builtin export -p; builtin printf "\0"; }} >>{}"#,
            path(&notes)
        );
        let finish =
            format!("\nPWD=$1; shift\n{note}\ntrap '{{ set +xe; {note}; }} 2>/dev/null' EXIT\n");
        // It enters the folder only once it is released, since that may have become secret.
        let script = [
            b"read -r _ || exit; exec </dev/null; cd ",
            &quoted(&cwd)[..],
            b" 2>/dev/null || { echo ",
            &quoted(GONE.as_bytes()),
            b" >&2; cd ",
            &quoted(&self.first_cwd),
            b" || exit 125; }\nset -- \"$PWD\"; unset BASH_ENV HOME OLDPWD\n",
            b"export OLDPWD; export -n SHELL; { :\n",
            &exports,
            b"} 2>/dev/null",
            finish.as_bytes(),
        ]
        .concat();
        notes.write_all_at(&script, 0)?;
        // Without HOME and SHELL, bash would look the user up.
        let env = [
            format!("BASH_ENV={}", path(&notes)).into(),
            b"HOME=/".to_vec(),
            [b"SHELL=", self.bash.as_bytes()].concat(),
        ];
        let bash = self.spawn([b"bash".to_vec(), b"-c".to_vec(), command], env, streams)?;
        let status = attend(bash, socket)?;

        let mut noted = Vec::with_capacity(4 * script.len());
        notes.take(16 << 20).read_to_end(&mut noted)?;
        let noted: Vec<_> =
            noted.get(script.len()..).unwrap_or_default().split(|&byte| byte == 0).collect();
        let folder = |noted: &[u8]| noted.strip_suffix(b"\n").map(<[u8]>::to_vec);
        // A command that changed nothing must not undo what another did meanwhile.
        let state = &mut *self.state();
        if let Some(entered) = folder(noted[0]).filter(|_| state.cwd == cwd) {
            state.cwd = entered;
        }
        if let [old_cwd, old_exports, cwd, exports, _] = noted[..] {
            if let Some(cwd) = folder(cwd).filter(|_| cwd != old_cwd) {
                state.cwd = cwd;
            }
            if exports != old_exports {
                state.exports = exports.to_vec();
            }
        }
        Ok(status)
    }

    fn spawn(
        &self,
        argv: [Vec<u8>; 3],
        env: [Vec<u8>; 3],
        streams: [BorrowedFd; 3],
    ) -> io::Result<Pid> {
        let list = |strings: &[Vec<u8>]| {
            CStrings::new(strings.iter().map(|string| [&string[..], b"", b""]))
        };
        let (argv, env) = list(&argv)
            .and_then(|argv| Ok((argv, list(&env)?)))
            .map_err(|failure| io::Error::other(failure.message))?;
        let (argv, env) = (argv.pointers(), env.pointers());
        let become_bash = || {
            process::setsid()?;
            // Orphans stay below it, where a time-out finds them.
            process::set_child_subreaper(Some(Pid::INIT))?;
            rustix::stdio::dup2_stdin(streams[0])?;
            rustix::stdio::dup2_stdout(streams[1])?;
            rustix::stdio::dup2_stderr(streams[2])?;
            sys::default_signal_action(libc::SIGPIPE);
            // SAFETY: `pointers` gives such lists.
            unsafe { sys::execve(&self.bash, &argv, &env) }
        };
        let failure = std::cell::Cell::new(Ok(()));
        let bash = sys::vfork(&|| failure.set(become_bash()))?;
        Ok(failure
            .get()
            .inspect_err(|_| _ = process::waitpid(Some(bash), WaitOptions::empty()))
            .map(|()| bash)?)
    }
}

/// Passes signals on until bash ends. A command that was signalled leaves no process behind.
fn attend(bash: Pid, socket: &OwnedFd) -> io::Result<i32> {
    let (ended, mut signalled) = (process::pidfd_open(bash, PidfdFlags::empty())?, Vec::new());
    loop {
        let mut events = [PollFd::new(&ended, PollFlags::IN), PollFd::new(socket, PollFlags::IN)];
        retry_on_intr(|| poll(&mut events, None))?;
        if !events[0].revents().is_empty() {
            break;
        }
        let mut number = [Signal::KILL.as_raw() as u8];
        let _ = descriptors::receive(socket.as_fd(), &mut number);
        let _ = process::kill_process(bash, Signal::STOP);
        signalled.extend(tree::stop_descendants(bash));
        let signal = Signal::from_named_raw(number[0].into()).unwrap_or(Signal::KILL);
        tree::signal_all(&[&signalled[..], &[bash]].concat(), signal);
    }
    for process in signalled {
        let _ = process::kill_process(process, Signal::STOP);
        tree::signal_all(&[tree::stop_descendants(process), vec![process]].concat(), Signal::KILL);
    }
    let ended = retry_on_intr(|| process::waitpid(Some(bash), WaitOptions::empty()))?;
    Ok(ended.map_or(0, |(_, status)| status.as_raw()))
}
