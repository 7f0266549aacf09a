//! The shell of one MCP connection. Its sandbox lasts from call to call, and with it the working
//! directory, the exported variables and the processes in the background.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::Signal;

use crate::failure::{Cannot, Failure, Result};
use crate::host::Snapshot;
use crate::policy::{Call, Decided, Installed, Launch, Origin, Request, WorkingDirectory};
use crate::sandbox::descriptors;
use crate::sandbox::session_shell::{Changes, Command};
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::End;
use crate::supervisor::running::deadline;
use crate::supervisor::running::output::Audience;
use crate::supervisor::running::runner::Runner;
use crate::supervisor::running::sandbox::RunningSandbox;

const LOST: &str = "the shell's sandbox has ended, and with it the background processes. \
    A new one takes its place";

const REPLACED: &str = "the registry or the workspace has changed, so the shell is a new one. Its background processes \
    have ended";

/// Dropping it ends every process of its shell.
pub struct Session {
    first_cwd: WorkingDirectory,
    cwd: Mutex<WorkingDirectory>,
    /// Shell code that exports what the agent has set, for a shell that takes another's place.
    exports: Mutex<Vec<u8>>,
    /// Whether the running shell has yet to hear of `enter`.
    has_moved: AtomicBool,
    shell: tokio::sync::Mutex<Option<Arc<Shell>>>,
}

struct Shell {
    /// The facts of the supervisor that started it.
    installed: Arc<Installed>,
    launch: Decided<Launch>,
    sandbox: RunningSandbox,
    /// Takes the commands.
    socket: OwnedFd,
}

impl Session {
    pub fn new(cwd: WorkingDirectory) -> Self {
        Self {
            first_cwd: cwd.clone(),
            cwd: Mutex::new(cwd),
            exports: Mutex::default(),
            has_moved: AtomicBool::default(),
            shell: Default::default(),
        }
    }

    /// Moves the working directory, as `cd` would.
    pub fn enter(&self, folder: PathBuf) {
        *self.cwd() = WorkingDirectory::OnHost(folder);
        self.has_moved.store(true, Ordering::Relaxed);
    }

    /// A request in the connection's present working directory.
    pub fn request(&self, call: Call) -> Request {
        Request::new(call, Origin::Mcp, self.cwd().clone())
    }

    /// Runs `text` in a new bash of the shell. `new_shell` is started if there is none.
    pub async fn run(
        &self,
        text: &OsStr,
        new_shell: Result<Decided<Launch>>,
        snapshot: &Arc<Snapshot>,
        runner: &Runner,
        call: &mut ActiveCall,
    ) -> Result<End> {
        let cwd = match &new_shell {
            _ if !self.has_moved.load(Ordering::Relaxed) => None,
            Ok(launch) => Some(launch.spec.cwd().to_owned()),
            // The harness works there, so no command may run anywhere else.
            Err(refusal) => return Err(refusal.clone()),
        };
        self.has_moved.store(false, Ordering::Relaxed);
        let (shell, is_new) = self.shell(new_shell, snapshot, runner, call).await?;
        let exports = if is_new { self.exports().clone() } else { Vec::new() };
        shell.sandbox.current_call.set(call.audit.clone());
        call.audit.note_backend(shell.sandbox.backend);
        let (output, streams) = runner.output(&shell.launch, Audience::Caller, call)?;
        let command = Command::start(
            &shell.socket,
            text.as_encoded_bytes(),
            Changes { cwd: cwd.as_deref(), exports },
            [streams.stdout, streams.stderr],
        );
        let command = command.cannot("reach the shell")?;

        let ended = async {
            let (status, cwd, exports) =
                command.wait().await.ok_or_else(|| Failure::error(LOST))?;
            *self.exports() = exports;
            if !self.has_moved.load(Ordering::Relaxed) {
                *self.cwd() = WorkingDirectory::InSandbox(cwd);
            }
            Ok(End::from(status))
        };
        let send_signal = |signal| command.signal(signal);
        let end =
            deadline::wait(ended, send_signal, shell.launch.timeout, &mut call.caller.signals)
                .await;
        if !command.has_ended() {
            // Its parent is gone or stopped, so only the end of the sandbox is sure to end it.
            shell.sandbox.signal(Signal::KILL);
            self.shell.lock().await.take_if(|current| Arc::ptr_eq(current, &shell));
        }
        output.finish(call).await;
        let has_failed = !matches!(end, Ok(End::Exited(0)));
        call.outcome
            .messages
            .extend(shell.sandbox.observed().take_notices(has_failed, &call.audit));
        end
    }

    /// The running shell with the covers of `facts`, or else a new one. It says which.
    async fn shell(
        &self,
        new_shell: Result<Decided<Launch>>,
        snapshot: &Arc<Snapshot>,
        runner: &Runner,
        call: &mut ActiveCall,
    ) -> Result<(Arc<Shell>, bool)> {
        let mut current = self.shell.lock().await;
        if let Some(shell) = current.take() {
            if !Arc::ptr_eq(&shell.installed, &snapshot.facts.installed) {
                call.say(REPLACED);
            } else if shell.sandbox.update_covers(snapshot).is_ok() {
                return Ok((current.insert(shell).clone(), false));
            } else {
                call.say(LOST);
            }
        }
        let launch = new_shell.map_err(|refusal| self.leave_folder(refusal))?;
        let (socket, its_stdin) = descriptors::pair().cannot("open a socket")?;
        let sandbox =
            runner.start_persistent(&launch, vec![(0, its_stdin)], snapshot, call).await?;
        let installed = snapshot.facts.installed.clone();
        Ok((current.insert(Arc::new(Shell { installed, launch, sandbox, socket })).clone(), true))
    }

    /// With no shell there is no `cd`, so the connection would be stuck in a folder where no shell
    /// can start.
    fn leave_folder(&self, refusal: Failure) -> Failure {
        let left = std::mem::replace(&mut *self.cwd(), self.first_cwd.clone());
        if left.path() == self.first_cwd.path() {
            return refusal;
        }
        Failure::refused(format_args!(
            "the working directory {} is gone, so this command did not run. The next one starts in {}",
            left.path().display(),
            self.first_cwd.path().display()
        ))
    }

    fn exports(&self) -> MutexGuard<'_, Vec<u8>> {
        self.exports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cwd(&self) -> MutexGuard<'_, WorkingDirectory> {
        self.cwd.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
