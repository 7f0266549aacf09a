//! The proxy's loop: receives each suspended system call, and answers it.

use std::os::fd::OwnedFd;
use std::sync::{Arc, PoisonError, RwLock};
use std::thread;

use rustix::io::{Errno, Result};

use super::decode::{self, Op};
use super::files;
use super::loopback::AskedNames;
use super::processes;
use super::reply::{BlockingWork, Reply};
use super::sockets::{self, NetworkAccess};
use super::view::View;
use crate::sandbox::file_event::is_watched;
use crate::sandbox::tracee::{self, Tracee};
use crate::sandbox::{message, sigchld};

pub struct Dispatcher {
    pub view: Arc<RwLock<View>>,
    pub network: NetworkAccess,
    pub asked_names: AskedNames,
    /// The socket to the supervisor.
    pub relay: OwnedFd,
}

/// Where a suspended call has come from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Kernel,
    Supervisor,
}

impl Dispatcher {
    /// Returns once no process is left in the sandbox.
    pub fn serve(self, listener: OwnedFd) {
        let (listener, dispatcher) = (Arc::new(listener), Arc::new(self));
        let returned = (listener.clone(), dispatcher.clone());
        // It inherits this thread's Landlock rules.
        let serve_returned = move || {
            let (listener, dispatcher) = returned;
            while let Ok(Some((syscall, _))) = message::receive(&dispatcher.relay) {
                dispatcher.handle(&Tracee::new(listener.clone(), syscall), Source::Supervisor);
            }
        };
        if thread::Builder::new().spawn(serve_returned).is_ok() {
            tracee::each(listener, |tracee| dispatcher.handle(tracee, Source::Kernel));
        }
    }

    fn handle(&self, tracee: &Tracee, source: Source) {
        let outcome = self.carry_out(tracee, source).and_then(|reply| self.deliver(tracee, reply));
        if let Err(errno) = outcome {
            tracee.answer(Err(errno));
        }
    }

    fn carry_out(&self, tracee: &Tracee, source: Source) -> Result<Reply> {
        let op = decode::decode(tracee.syscall.number, tracee.syscall.args).ok_or(Errno::NOSYS)?;
        let view = self.view.read().unwrap_or_else(PoisonError::into_inner);
        match op {
            Op::File(path, op)
                if source == Source::Kernel
                    && is_watched(tracee, path, &op, view.watched.as_ref()) =>
            {
                Ok(Reply::Relay)
            }
            Op::File(path, op) => files::carry_out(&view, tracee, path, op),
            Op::CreateSocket(socket) => sockets::create(self.network, socket),
            Op::Connect if source == Source::Kernel => {
                sockets::connect(self.network, &view, tracee)
            }
            Op::Connect => sockets::connect_past_gateway(self.network, tracee),
            Op::Bind if source == Source::Kernel && self.network.publishes => Ok(Reply::Relay),
            Op::Bind => sockets::bind(self.network, &self.asked_names, &view, tracee),
            Op::GetSocketName => sockets::get_name(&self.asked_names, tracee),
            Op::SetSigchldAction => Ok(Reply::Now(sigchld::add_sa_restart(tracee))),
            Op::ActOnProcess { target } => processes::check_target(target),
        }
    }

    /// After an error, the tracee is still waiting.
    fn deliver(&self, tracee: &Tracee, reply: Reply) -> Result<()> {
        match reply {
            Reply::Now(answer) => {
                tracee.answer(Ok(answer));
                Ok(())
            }
            Reply::Later(work) => answer_in_thread(tracee, work),
            Reply::Relay => message::send(&self.relay, &tracee.syscall).map_err(|_| Errno::PIPE),
            Reply::Refuse(reason) => {
                // The write blocks while the process's stderr is full.
                let refuse = move |tracee: &Tracee| {
                    tracee.write_to_stderr(format!("wardsh: refused: {reason}\n").as_bytes());
                    Err(Errno::ACCESS)
                };
                answer_in_thread(tracee, Box::new(refuse))
            }
        }
    }
}

fn answer_in_thread(tracee: &Tracee, work: BlockingWork) -> Result<()> {
    let tracee = tracee.clone();
    thread::Builder::new().spawn(move || tracee.answer(work(&tracee))).map_err(|_| Errno::AGAIN)?;
    Ok(())
}
