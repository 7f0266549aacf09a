//! The credentials that the gateway of one sandbox may use, and how each may be used.

use std::sync::{Mutex, MutexGuard, PoisonError};

use memchr::memmem;

use super::checkpoint::Checkpoint;
use super::error::Error;
use super::tls::Roots;
use crate::credential::{Placeholder, oauth};
use crate::policy::WireRules;
use crate::registry::{Effect, Host};

/// A shorter placeholder would turn up by chance.
const MIN_SEARCHED: usize = 12;

/// A tool has one, and the shell one for each service.
pub struct Login {
    /// `None` for a tool's.
    pub service: Option<String>,
    pub placeholder: Placeholder,
    pub rules: WireRules,
    pub roots: Roots,
}

/// One use of a service, for the audit log.
pub struct Use<'a> {
    pub service: &'a str,
    pub host: &'a Host,
    pub effect: Effect,
    /// The method and the path, or the kind of connection.
    pub what: &'a str,
}

/// An error says why the use could not be recorded.
pub type UseLog = Box<dyn Fn(Use) -> Result<(), String> + Send + Sync>;

pub struct Logins {
    pub all: Vec<Login>,
    /// A write and its dry run have one.
    pub checkpoint: Mutex<Option<Checkpoint>>,
    pub log: UseLog,
}

impl Login {
    pub fn new(service: Option<String>, placeholder: Placeholder, rules: WireRules) -> Self {
        let roots = Roots::new(rules.ca_file.clone(), Vec::new());
        Self { service, placeholder, rules, roots }
    }

    pub fn is_for(&self, host: &Host) -> bool {
        self.rules.hosts.iter().any(|declared| declared.stands_for(host))
    }

    /// Whether `bytes` have its placeholder in them.
    pub fn is_named_in(&self, bytes: &[u8]) -> bool {
        if let Placeholder::OAuth(_) = self.placeholder {
            return memmem::find(bytes, oauth::MARK.as_bytes()).is_some();
        }
        let pairs = self.placeholder.pairs();
        let mut fakes = pairs.iter().map(|pair| pair.fake.expose());
        fakes.any(|fake| fake.len() >= MIN_SEARCHED && memmem::find(bytes, fake).is_some())
    }

    /// `what` completes "it may not …".
    pub fn refuse_change(&self, what: &str) -> Error {
        Error::Refused(match &self.service {
            Some(name) => format!(
                "the service `{name}` passes only reads, so it may not {what}. Ask the operator to \
                 set effect = \"write\" under [services.{name}]"
            ),
            None => format!(
                "this call is a read, so it may not {what}. If the change is meant, repeat the \
                 call with --confirm. If that is refused too, it is not among the tool's `writes`"
            ),
        })
    }
}

impl Logins {
    pub fn checkpoint(&self) -> MutexGuard<'_, Option<Checkpoint>> {
        self.checkpoint.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that may be used at `host`, or that may be redirected there.
    pub fn at(&self, host: &Host) -> Vec<&Login> {
        let is_redirect =
            |login: &Login| login.rules.redirects.iter().any(|it| it.stands_for(host));
        self.all.iter().filter(|login| login.is_for(host) || is_redirect(login)).collect()
    }

    /// A placeholder that is not swapped can only fail at the host, with no word of why.
    pub fn refuse_stray(&self, bytes: &[u8], place: &str, host: &Host) -> Result<(), Error> {
        let Some(login) = self.all.iter().find(|login| login.is_named_in(bytes)) else {
            return Ok(());
        };
        let (owner, table) = match &login.service {
            Some(name) => (format!("the service `{name}`"), format!("[services.{name}]")),
            None => ("this tool's credential".into(), "the tool's `inject`".into()),
        };
        Err(Error::Refused(if login.is_for(host) {
            format!(
                "the placeholder of {owner} is in {place}, where it is not swapped. If the API takes \
                 it there, ask the operator to name that place with `header`, `query` or `path` in {table}"
            )
        } else {
            format!("the placeholder of {owner} was sent to {host}, which is not in its `network`")
        }))
    }

    /// A change that cannot be recorded is not sent. A tool's uses are its calls, which have lines of
    /// their own.
    pub fn record(
        &self,
        login: &Login,
        host: &Host,
        effect: Effect,
        what: &str,
    ) -> Result<(), Error> {
        let Some(service) = &login.service else { return Ok(()) };
        match (self.log)(Use { service, host, effect, what }) {
            Err(cause) if effect == Effect::Write => Err(Error::Failed(cause)),
            _ => Ok(()),
        }
    }
}
