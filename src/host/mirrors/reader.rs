//! Reads settings that the agent cannot have written, and collects what is found in them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::url::Url;
use crate::host::disk;
use crate::host::prepare::home_files::{self, HomeFile};
use crate::policy::Machine;
use crate::registry::Host;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Mirrors {
    /// Every host that the settings name.
    pub hosts: Vec<Host>,
    /// The files with the mirrors' own authorities.
    pub ca_files: Vec<PathBuf>,
    /// Settings that were passed over, because an agent could have written them.
    pub untrusted: Vec<PathBuf>,
    /// Whether a URL was left out whole, so that its manager falls back on its default.
    pub has_dropped_url: bool,
    pub(super) files: Vec<HomeFile>,
}

pub struct Reader<'a> {
    machine: &'a Machine,
    pub found: Mirrors,
}

impl<'a> Reader<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, found: Mirrors::default() }
    }

    pub fn variable(&self, name: &str) -> Option<&'a str> {
        self.machine.variable(name)?.to_str().filter(|value| !value.is_empty())
    }

    /// `name` in the user's folder of configuration.
    pub fn in_config(&self, name: &str) -> String {
        format!("{}/{name}", self.variable("XDG_CONFIG_HOME").unwrap_or("~/.config"))
    }

    /// The text of a file, without a BOM. It is empty if the file is missing or not to be trusted.
    pub fn text(&mut self, written: &str) -> String {
        let bytes =
            self.trusted(written).and_then(|file| disk::read_exactly(&file, MAX_BYTES).ok());
        let bytes = bytes.unwrap_or_default();
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
    }

    /// `written` without its login. Its host is noted.
    pub fn url(&mut self, written: &str) -> Option<String> {
        let Some(Url { text, host }) = Url::clean(written) else {
            self.found.has_dropped_url |= written.contains("://");
            return None;
        };
        if !self.found.hosts.contains(&host) {
            self.found.hosts.push(host);
        }
        Some(text)
    }

    pub fn note_ca_file(&mut self, written: &str) {
        if let Some(file) = self.trusted(written)
            && !self.found.ca_files.contains(&file)
        {
            self.found.ca_files.push(file);
        }
    }

    /// Gives the shell's home folder a file. `blank` is its text if there is nothing to say, which
    /// is needed only to take back what was said before.
    pub fn give(&mut self, name: &str, text: String, blank: &str) {
        if !text.is_empty() {
            self.found.files.push(HomeFile { name: name.into(), text: text.into() });
        } else if home_files::was_given(&self.machine.workspace, name.as_ref()) {
            self.found.files.push(HomeFile { name: name.into(), text: blank.into() });
        }
    }

    /// `written` starts with `/`, `~/` or a variable. Any other would be a workspace's file.
    fn trusted(&mut self, written: &str) -> Option<PathBuf> {
        let file = match written.split_at_checked(1)? {
            ("/", _) => PathBuf::from(written),
            ("~", rest) => self.machine.home.join(rest.strip_prefix('/')?),
            ("$", rest) => {
                let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
                let value = PathBuf::from(self.variable(name)?);
                if rest.is_empty() { value } else { value.join(rest) }
            }
            _ => return None,
        };
        if !file.is_absolute() || !file.is_file() {
            return None;
        }
        let path = disk::resolve(&file);
        if self.machine.workspace.is_trusted(&path) {
            return Some(path.target);
        }
        self.found.untrusted.push(file);
        None
    }
}

/// The lines of the form `KEY=VALUE`, without quotes. A later one wins.
pub fn assignments(text: &str) -> BTreeMap<String, String> {
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs.map(|(key, value)| (unquoted(key).to_owned(), unquoted(value).to_owned())).collect()
}

pub fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

/// Whether `text` can be a name, a number or a list of names, and needs no quoting.
pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,*!".contains(c))
}
