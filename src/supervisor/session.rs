//! The calls of one connection. Its shell's sandbox lasts, with the working directory, the exported
//! variables and the processes in the background.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::launch::{self, Keep, Pumps};
use super::served::Served;
use super::{Caller, End, Job, Outcome, Supervisor};
use crate::credential::Injection;
use crate::failure::{Cannot, Failure, Result};
use crate::policy::{Call, Launch, Request};
use crate::sandbox::descriptors;
use crate::sandbox::keeper::Command;

/// Dropping it ends every process of its shell.
pub struct Session {
    pub supervisor: Arc<Supervisor>,
    /// With whether it is as a sandbox sees it.
    cwd: Mutex<(PathBuf, bool)>,
    first_cwd: (PathBuf, bool),
    shell: tokio::sync::Mutex<Option<Arc<Shell>>>,
}

struct Shell {
    launch: Launch,
    served: Served,
    keeper: OwnedFd,
}

impl Session {
    pub fn new(supervisor: Arc<Supervisor>, cwd: PathBuf, is_inside: bool) -> Self {
        let first_cwd = (cwd, is_inside);
        let cwd = Mutex::new(first_cwd.clone());
        Self { supervisor, cwd, first_cwd, shell: Default::default() }
    }

    pub async fn tool(&self, name: &str, args: Vec<String>, caller: Caller) -> Outcome {
        let call = Call::Program {
            name: name.into(),
            args: args.into_iter().map(OsString::from).collect(),
        };
        self.supervisor.handle(self.request(call), caller).await
    }

    pub async fn shell(&self, command: &str, caller: Caller) -> Outcome {
        let request = self.request(Call::Shell(vec!["-c".into(), command.into()]));
        let mut job = self.supervisor.begin(&request, caller);
        let end = self.run(command, &mut job).await;
        self.supervisor.finish(&request, job, end)
    }

    fn request(&self, call: Call) -> Request {
        let (cwd, is_inside) = &*self.cwd();
        Request { is_inside: *is_inside, is_later: true, ..Request::new(call, cwd) }
    }

    fn cwd(&self) -> MutexGuard<'_, (PathBuf, bool)> {
        self.cwd.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn run(&self, text: &str, job: &mut Job) -> Result<End> {
        if text.contains('\0') {
            return Err(Failure::error(
                "the command holds a NUL character, which bash cannot take",
            ));
        }
        let (supervisor, (shell, pumps, command)) =
            (&self.supervisor, self.start(text, job).await?);
        command.release();
        let ended = async {
            let (status, cwd) = command.wait().await.ok_or_else(|| Failure::error(LOST))?;
            *self.cwd() = (cwd, true);
            Ok(End::from(status))
        };
        let end = launch::wait(
            ended,
            |signal| command.signal(signal),
            shell.launch.timeout,
            &mut job.caller.signals,
        )
        .await;
        if !command.has_ended() {
            // Its keeper is gone or stopped, so only the end of the sandbox is sure to end it.
            shell.served.sandbox.signal(rustix::process::Signal::KILL);
            self.shell.lock().await.take_if(|current| Arc::ptr_eq(current, &shell));
        }
        pumps.finish(job).await;
        let has_failed = !matches!(end, Ok(End::Exited(0)));
        job.outcome.messages.extend(supervisor.notices(
            &shell.served.seen,
            has_failed,
            &job.record.scribe,
        ));
        end
    }

    /// Readies `text` in the shell, and hides from that every secret file that there is now.
    async fn start(&self, text: &str, job: &mut Job) -> Result<(Arc<Shell>, Pumps, Command)> {
        let (supervisor, mut current) = (&self.supervisor, self.shell.lock().await);
        let start = |shell: &Arc<Shell>, job: &Job| {
            let (pumps, streams) =
                supervisor.pumps(&shell.launch, Keep::Nothing, job).cannot("open a pipe")?;
            let command = Command::start(&shell.keeper, text.as_bytes(), streams);
            Ok((shell.clone(), pumps, command.cannot("reach the shell")?))
        };
        // bash takes in its variables during the survey.
        let surveyor = supervisor.clone();
        let survey = tokio::task::spawn_blocking(move || surveyor.survey_again());
        let started = current.as_ref().map(|shell| start(shell, job));
        survey.await.cannot("look for secret files")??;
        if let Some((shell, started)) = current.as_ref().zip(started) {
            if shell.served.renew(&supervisor.policy).is_ok() {
                return started;
            }
            *current = None;
            job.outcome.messages.push(LOST.into());
        }
        let (cwd, is_inside) = self.cwd().clone();
        let launch = supervisor.policy.session(&cwd, is_inside).map_err(|refusal| {
            if cwd == self.first_cwd.0 {
                return refusal;
            }
            // With no shell there is no `cd`, so the connection would be stuck in that folder.
            *self.cwd() = self.first_cwd.clone();
            Failure::refused(format_args!(
                "the working directory {} is gone, so this command did not run. The next one starts in {}",
                cwd.display(),
                self.first_cwd.0.display()
            ))
        })?;
        let (keeper, its_stdin) = descriptors::pair().cannot("open a socket")?;
        let descriptors = vec![(0, its_stdin)];
        let served =
            supervisor.open(&launch, Injection::default(), descriptors, &job.record.scribe).await?;
        start(current.insert(Arc::new(Shell { launch, served, keeper })), job)
    }
}

const LOST: &str = "the shell's sandbox has ended, and with it the exported variables and the background processes. \
    A new one takes its place";
