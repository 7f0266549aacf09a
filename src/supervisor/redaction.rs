//! Makes the redactors of one supervisor, from the registry's settings and the secrets it knows.

use std::sync::{Arc, Mutex, PoisonError};

use super::call::ActiveCall;
use super::printable::printable;
use super::secret_store::SecretStore;
use crate::policy::Launch;
use crate::redact::{CallMemory, Redactor, Rules};
use crate::registry::{Class, Registry};

const MAX_MESSAGE_CHARACTERS: usize = 2000;
const MAX_LEDGER_CHARACTERS: usize = 16_000;

pub struct Redaction {
    registry: Arc<Registry>,
    pub secrets: Arc<SecretStore>,
    /// That of the agent's latest call.
    memory: Mutex<CallMemory>,
}

impl Redaction {
    pub fn new(registry: Arc<Registry>, secrets: Arc<SecretStore>) -> Self {
        Self { registry, secrets, memory: Mutex::default() }
    }

    /// Each call from the agent starts afresh. The calls that its shell makes share its memory.
    pub fn memory_for_call(&self, goes_to_agent: bool) -> CallMemory {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        if goes_to_agent {
            *memory = CallMemory::default();
        }
        memory.clone()
    }

    /// For a program's output. On the way back into the shell, masked addresses would spoil
    /// `tool | jq`, so they are masked only on the way to the agent.
    pub fn rules_for_output(&self, launch: &Launch, goes_to_agent: bool) -> Rules {
        let rules = Rules::new(&self.registry.redaction(Some(&launch.redact)));
        if goes_to_agent { rules } else { rules.without(Class::Email) }
    }

    /// For one of the streams of `call`.
    pub fn for_output(&self, launch: &Launch, call: &ActiveCall) -> Redactor {
        let redactor = self.redactor(self.rules_for_output(launch, call.goes_to_agent));
        // What other streams have found would undo a tool's own `off`.
        if launch.redact.off.is_empty() { redactor.sharing(call.memory.clone()) } else { redactor }
    }

    /// For wardsh's own text, which may quote the call of any tool.
    pub fn rules_for_own_text(&self) -> Rules {
        Rules::new(&self.registry.redaction(None))
    }

    pub fn redactor(&self, rules: Rules) -> Redactor {
        Redactor::new(rules, self.secrets.known())
    }

    /// Text for a record of wardsh's own.
    pub fn text(&self, text: &[u8]) -> String {
        self.redactor(self.rules_for_own_text()).whole(text)
    }

    /// The start of a command or a result.
    pub fn for_ledger(&self, text: &[u8]) -> String {
        self.text(text).chars().take(MAX_LEDGER_CHARACTERS).collect()
    }

    /// Text on one line, and safe to show on a terminal.
    pub fn line(&self, text: &str) -> String {
        printable(&self.text(text.as_bytes()), MAX_MESSAGE_CHARACTERS)
    }

    /// A whole line for stderr.
    pub fn message(&self, text: &str) -> String {
        format!("wardsh: {}\n", self.line(text))
    }
}

/// A line for stderr from before there is a registry.
pub fn early_message(text: &str) -> String {
    format!("wardsh: {}\n", printable(&Redactor::default().whole(text), MAX_MESSAGE_CHARACTERS))
}
