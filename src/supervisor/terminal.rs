//! Attends a sandbox that lasts for as long as a person, or a harness, keeps it.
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
use tokio::sync::mpsc;

use super::record::Scribe;
use super::served::Served;
use super::{End, LAST_WORDS, Supervisor};
use crate::failure::{Cannot, Result};
use crate::sandbox::descriptors;

/// After this long a part of a line is shown as it is, or no prompt and no key would ever appear.
const IDLE: Timespec = Timespec { tv_sec: 0, tv_nsec: 15_000_000 };
/// New secret files are looked for this often, or less so that it takes a fiftieth of the time.
const SURVEY_PERIOD: Duration = Duration::from_secs(1);

type Streams = Vec<(RawFd, OwnedFd)>;

/// Dropping it puts our own terminal back as it was.
pub struct Terminal {
    master: Arc<File>,
    saved: Termios,
    is_redacted: bool,
}

impl Terminal {
    /// The sandbox's three streams. If our stdin is no terminal, they are simply ours.
    pub fn open(is_redacted: bool) -> io::Result<(Option<Self>, Streams)> {
        let mut streams: Vec<_> =
            (0..3).filter_map(|number| Some((number, descriptors::inherited(number)?))).collect();
        let saved = match termios::tcgetattr(io::stdin()) {
            Err(_) if !is_redacted => return Ok((None, streams)),
            saved => saved?,
        };
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags)?;
        pty::unlockpt(&master)?;
        let inner = pty::ioctl_tiocgptpeer(&master, flags)?;
        termios::tcsetattr(&inner, OptionalActions::Now, &saved)?;
        for (_, stream) in streams.iter_mut().filter(|(_, stream)| is_redacted || isatty(stream)) {
            *stream = inner.try_clone()?;
        }
        let mut raw = saved.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        let terminal = Self { master: Arc::new(master.into()), saved, is_redacted };
        terminal.resize();
        Ok((Some(terminal), streams))
    }

    fn resize(&self) {
        let _ = termios::tcgetwinsize(io::stdin())
            .and_then(|size| termios::tcsetwinsize(&self.master, size));
    }

    /// Carries keys in and output out, on threads. The result ends with the output.
    fn relay(
        &self,
        supervisor: Arc<Supervisor>,
    ) -> io::Result<tokio::task::JoinHandle<io::Result<()>>> {
        let (mut keys, master) =
            (File::from(io::stdin().as_fd().try_clone_to_owned()?), self.master.clone());
        std::thread::Builder::new().spawn(move || io::copy(&mut keys, &mut &*master))?;

        let screen = if self.is_redacted || isatty(io::stdout()) {
            1
        } else if isatty(io::stderr()) {
            2
        } else {
            0
        };
        let mut screen = File::from(descriptors::inherited(screen).ok_or(io::ErrorKind::NotFound)?);
        let (master, is_redacted) = (self.master.clone(), self.is_redacted);
        Ok(tokio::task::spawn_blocking(move || {
            let (mut redactor, mut buffer) =
                (supervisor.redactor(supervisor.rules(None)), vec![0; 1 << 16]);
            while let Ok(length @ 1..) = (&*master).read(&mut buffer) {
                if !is_redacted {
                    screen.write_all(&buffer[..length])?;
                    continue;
                }
                redactor.hold(supervisor.known.held());
                screen.write_all(redactor.push(&buffer[..length]).bytes())?;
                if poll(&mut [PollFd::new(&master, PollFlags::IN)], Some(&IDLE)) != Ok(1) {
                    screen.write_all(redactor.finish(&[]).bytes())?;
                }
            }
            screen.write_all(redactor.finish(&[]).bytes())
        }))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.saved);
    }
}

impl Supervisor {
    /// `renew` brings the sandbox's guards up to date. If it fails, the sandbox must not go on.
    pub(super) async fn attend(
        self: &Arc<Self>,
        served: &Served,
        terminal: Option<Terminal>,
        mut signals: mpsc::Receiver<Signal>,
        renew: impl Fn() -> Result<()>,
        scribe: &Scribe,
    ) -> Result<End> {
        let mut resized = signal(SignalKind::window_change()).cannot("catch signals")?;
        let shown = terminal.as_ref().map(|terminal| terminal.relay(self.clone()));
        let shown = shown.transpose().cannot("join the terminals")?;
        let mut ended = std::pin::pin!(served.wait());
        let mut next_survey = Instant::now() + SURVEY_PERIOD;
        let end = loop {
            tokio::select! {
                end = &mut ended => break end,
                Some(signal) = signals.recv() => served.sandbox.signal(signal),
                Some(()) = resized.recv() => terminal.iter().for_each(Terminal::resize),
                () = tokio::time::sleep_until(next_survey.into()) => {
                    let start = Instant::now();
                    if let Err(failure) = renew() {
                        // It may just have ended by itself.
                        break tokio::time::timeout(Duration::from_millis(50), ended).await.ok()
                            .filter(|end| !matches!(end, Ok(End::Signalled(_)))).unwrap_or(Err(failure));
                    }
                    next_survey = start + SURVEY_PERIOD.max(50 * start.elapsed());
                    for notice in self.notices(&served.seen, false, scribe).iter().filter(|_| terminal.as_ref().is_some_and(|terminal| terminal.is_redacted)) {
                        let _ = write!(io::stderr(), "{}\r", self.message(notice));
                    }
                }
            }
        };
        served.sandbox.signal(Signal::KILL);
        if let Some(shown) = shown {
            let _ = tokio::time::timeout(LAST_WORDS, shown).await;
        }
        self.notices(&served.seen, false, scribe);
        end
    }
}
