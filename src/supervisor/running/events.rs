//! Answers what the processes of a sandbox are about to do: start a program, connect, take a port
//! or change a file.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::OFlags;
use rustix::io::Errno;
use tokio::task::JoinSet;

use super::publish::Publisher;
use super::sandbox::SharedEdits;
use crate::gateway::Gateway;
use crate::host::Verdict;
use crate::policy::metadata::is_metadata_service;
use crate::policy::{self, ExecRules, HostFacts};
use crate::registry::Registry;
use crate::sandbox::{Action, Answer, FileEvent, Notification, Notifications};
use crate::supervisor::audit_writer::CurrentCall;
use crate::supervisor::redaction::Redaction;

pub struct SandboxEvents {
    pub registry: Arc<Registry>,
    pub facts: HostFacts,
    pub exec_rules: Option<ExecRules>,
    pub gateway: Arc<Gateway>,
    pub is_screened: bool,
    pub refuses_metadata: bool,
    pub edits: SharedEdits,
    pub redaction: Arc<Redaction>,
    pub current_call: CurrentCall,
    /// Set whenever git starts.
    pub used_git: Arc<AtomicBool>,
}

impl SandboxEvents {
    /// Returns when the sandbox is empty.
    pub async fn answer_all(self, notifications: Notifications, mut publisher: Publisher) {
        let mut connections = JoinSet::new();
        let mut last_refused = None;
        while let Some(mut notification) = notifications.next().await {
            if let Some(address) = notification.destination() {
                if self.refuses_metadata && is_metadata_service(address) {
                    notification.answer(Err(Errno::ACCESS));
                } else if self.is_for_gateway(address, &notification)
                    && let Some(stream) = notification.connect_to_supervisor()
                {
                    while connections.try_join_next().is_some() {}
                    connections.spawn(self.gateway.clone().take(stream, address));
                }
            } else if let Some(port) = notification.bound_port() {
                if let Err(cause) = publisher.open(port) {
                    self.edits.lock().say(format!(
                        "cannot publish port {port}, so the person cannot open this server: {cause}"
                    ));
                }
            } else if let Some(event) = notification.file_event() {
                self.answer_edit(notification, &event);
            } else {
                self.edits.lock().before_exec();
                self.answer_exec(notification, &mut last_refused);
            }
        }
    }

    fn is_for_gateway(&self, address: SocketAddr, notification: &Notification) -> bool {
        if self.is_screened {
            return self.gateway.is_declared(address);
        }
        // glibc sorts a server's own addresses by connecting such a socket to each.
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        if !(is_local && notification.is_udp()) {
            self.gateway.foresee(address, || notification.has_server(address));
        }
        self.gateway.takes(address)
    }

    fn answer_edit(&self, notification: Notification, event: &FileEvent) {
        match self.edits.lock().answer(event) {
            Verdict::Proceed => {}
            Verdict::Done => notification.answer(Ok(Answer::Value(0))),
            Verdict::Fails(errno) => notification.answer(Err(errno)),
            Verdict::Opened(file) => {
                let close_on_exec =
                    matches!(event.action, Action::Open(flags) if flags.contains(OFlags::CLOEXEC));
                notification.answer(Ok(Answer::Descriptor { fd: file.into(), close_on_exec }));
            }
        }
    }

    /// Dropping the notification lets the program start.
    fn answer_exec(&self, notification: Notification, last_refused: &mut Option<u32>) {
        let Some(rules) = &self.exec_rules else { return };
        let Some(program) = notification.program() else { return };
        if program.ends_with("git") {
            self.used_git.store(true, Ordering::Relaxed);
        }
        let args = notification.arguments();
        let Err(refusal) = policy::decide_exec(&self.registry, &self.facts, rules, &program, &args)
        else {
            return;
        };
        // `execvp` goes on to the next folder of the PATH, but the refusal is said once.
        let mut line = String::new();
        if last_refused.replace(notification.pid()) != Some(notification.pid()) {
            self.current_call.get().refused_exec(program.into(), args, &refusal);
            line = self.redaction.message(&refusal.message);
        }
        tokio::task::spawn_blocking(move || notification.refuse(line.as_bytes()));
    }
}
