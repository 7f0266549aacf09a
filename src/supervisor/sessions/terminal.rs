//! Serves a sandbox that lasts for as long as a person, or a harness, keeps it.
//!
//! It gets a terminal of its own, joined to ours, so it has job control and no hold on ours.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, Termios, isatty};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;

use crate::failure::{Cannot, Result};
use crate::sandbox::descriptors;
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::End;
use crate::supervisor::redaction::Redaction;
use crate::supervisor::running::deadline::TERMINATION_GRACE;
use crate::supervisor::running::sandbox::RunningSandbox;

/// After this long a part of a line is shown as it is, or no prompt and no key would ever appear.
const IDLE: Timespec = Timespec { tv_sec: 0, tv_nsec: 15_000_000 };
/// New secret files are looked for this often, or less so that it takes a fiftieth of the time.
const SCAN_PERIOD: Duration = Duration::from_secs(1);
/// An update of the covers also fails when the sandbox has just ended by itself.
const ENDING: Duration = Duration::from_millis(50);

type Streams = Vec<(RawFd, OwnedFd)>;

/// Dropping it puts our own terminal back as it was.
pub struct Terminal {
    master: Arc<File>,
    saved: Termios,
    /// `None` for a harness.
    redaction: Option<Arc<Redaction>>,
}

impl Terminal {
    /// Also returns the sandbox's three streams. If they need no redaction and our stdin is no
    /// terminal, they are simply ours.
    pub fn open(redaction: Option<Arc<Redaction>>) -> io::Result<(Option<Self>, Streams)> {
        let mut streams: Streams =
            (0..3).filter_map(|number| Some((number, descriptors::inherited(number)?))).collect();
        let saved = match termios::tcgetattr(io::stdin()) {
            Err(_) if redaction.is_none() => return Ok((None, streams)),
            saved => saved?,
        };
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        let inner = pty::ioctl_tiocgptpeer(&master, flags)?;
        termios::tcsetattr(&inner, OptionalActions::Now, &saved)?;
        for (_, stream) in &mut streams {
            if redaction.is_some() || isatty(&*stream) {
                *stream = inner.try_clone()?;
            }
        }
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        let terminal = Self { master: Arc::new(master.into()), saved, redaction };
        terminal.resize();
        Ok((Some(terminal), streams))
    }

    fn resize(&self) {
        if let Ok(size) = termios::tcgetwinsize(io::stdin()) {
            let _ = termios::tcsetwinsize(&self.master, size);
        }
    }

    /// Carries keys in and output out, on threads. The task ends with the output.
    fn relay(&self) -> io::Result<JoinHandle<io::Result<()>>> {
        let mut keys = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let master = self.master.clone();
        std::thread::Builder::new().spawn(move || io::copy(&mut keys, &mut &*master))?;

        let screen = if self.redaction.is_some() || isatty(io::stdout()) {
            1
        } else if isatty(io::stderr()) {
            2
        } else {
            0
        };
        let mut screen = File::from(descriptors::inherited(screen).ok_or(io::ErrorKind::NotFound)?);
        let master = self.master.clone();
        let redaction = self.redaction.clone();
        Ok(tokio::task::spawn_blocking(move || match redaction {
            Some(redaction) => show_redacted(&master, &mut screen, &redaction),
            None => io::copy(&mut &*master, &mut screen).map(drop),
        }))
    }

    /// A harness draws the whole screen, so nothing is written into that.
    fn say(&self, notice: &str) {
        if let Some(redaction) = &self.redaction {
            let _ = write!(io::stderr(), "{}\r", redaction.message(notice));
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.saved);
    }
}

fn show_redacted(mut master: &File, screen: &mut File, redaction: &Redaction) -> io::Result<()> {
    let mut redactor = redaction.redactor(redaction.rules_for_own_text());
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = master.read(&mut buffer) {
        redactor.hold(redaction.secrets.known());
        screen.write_all(redactor.push(&buffer[..length]).bytes())?;
        if poll(&mut [PollFd::new(&master, PollFlags::IN)], Some(&IDLE)) != Ok(1) {
            screen.write_all(redactor.finish(&[]).bytes())?;
        }
    }
    screen.write_all(redactor.finish(&[]).bytes())
}

/// If `update_covers` fails, the sandbox does not go on.
pub async fn run_until_exit(
    sandbox: &RunningSandbox,
    terminal: Option<Terminal>,
    update_covers: impl Fn() -> Result<()>,
    call: &mut ActiveCall,
) -> Result<End> {
    let mut resized = signal(SignalKind::window_change()).cannot("catch signals")?;
    let shown = terminal.as_ref().map(Terminal::relay).transpose().cannot("join the terminals")?;
    let mut ended = std::pin::pin!(sandbox.wait());
    let mut next_scan = Instant::now() + SCAN_PERIOD;
    let end = loop {
        tokio::select! {
            end = &mut ended => break end,
            Some(signal) = call.caller.signals.recv() => sandbox.signal(signal),
            Some(()) = resized.recv() => terminal.iter().for_each(Terminal::resize),
            () = tokio::time::sleep_until(next_scan.into()) => {
                let start = Instant::now();
                if let Err(failure) = update_covers() {
                    break match tokio::time::timeout(ENDING, ended).await {
                        Ok(Ok(End::Signalled(_))) | Err(_) => Err(failure),
                        Ok(end) => end,
                    };
                }
                next_scan = start + SCAN_PERIOD.max(50 * start.elapsed());
                for notice in sandbox.observed().take_notices(false, &call.audit) {
                    terminal.iter().for_each(|terminal| terminal.say(&notice));
                }
            }
        }
    };
    sandbox.signal(Signal::KILL);
    if let Some(shown) = shown {
        let _ = tokio::time::timeout(TERMINATION_GRACE, shown).await;
    }
    sandbox.observed().take_notices(false, &call.audit);
    end
}
