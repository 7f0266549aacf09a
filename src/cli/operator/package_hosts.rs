//! Learns which hosts this machine's package managers download from.
//!
//! Their settings name some. The others are defaults, or the targets of redirects. So each manager
//! is tried in a scratch sandbox, and what it looks up is allowed until a download works.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use super::show;
use crate::audit::Reader;
use crate::host::mirrors::{self, Url};
use crate::policy::Machine;
use crate::registry::{Host, starter};

/// For all managers together. Ending one that overruns may take another second.
const TIME_LIMIT: Duration = Duration::from_secs(12);
/// An index, its files and a checksum service take four.
const MAX_TRIES: usize = 5;

#[derive(Default)]
pub struct Learned {
    pub hosts: Vec<Host>,
    /// The managers whose hosts may be incomplete, each with the reason.
    pub gaps: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sources {
    Settings,
    SettingsAndTrials,
}

/// Says on stderr how each trial went.
pub fn learn(machine: &Machine, wardsh: &Path, sources: Sources) -> Learned {
    let settings = mirrors::read(machine, true);
    let mut learned = Learned { hosts: settings.hosts.clone(), ..Learned::default() };
    if settings.has_dropped_url {
        eprintln!(
            "wardsh: a mirror in your settings was left out, because its URL is not HTTP or may \
             have a token in its path. In the shell, that package manager uses its default"
        );
    }
    let mut scripts: BTreeMap<String, String> =
        toml::from_str(include_str!("package_probes.toml")).expect("the built-in probes are valid");
    scripts.retain(|name, _| machine.has_program(name) || machine.has_program(&format!("{name}3")));

    // A scratch sandbox does not know the agent's workspaces, and would trust such a file.
    let excuse = match settings.untrusted.first() {
        Some(file) => Some(format!("not tried, as an agent can write {}", file.display())),
        None if sources == Sources::Settings => Some("not tried, because of --offline".to_owned()),
        None => None,
    };
    if let Some(excuse) = excuse {
        learned.gaps.extend(scripts.into_keys().map(|name| (name, excuse.clone())));
        return learned;
    }
    if !scripts.is_empty() {
        let names: Vec<_> = scripts.keys().map(String::as_str).collect();
        eprintln!("Trying {} in a sandbox, to learn their hosts", names.join(", "));
    }

    let trial = Trial::new(machine, wardsh);
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (name, script) in &scripts {
            let mut hosts = settings.hosts.clone();
            let trial = &trial;
            threads.push(scope.spawn(move || {
                let result = trial.until_it_works(script, &mut hosts);
                eprintln!("  {name}: {}", if result.is_ok() { "works" } else { "did not finish" });
                (name, hosts, result)
            }));
        }
        for (name, hosts, result) in threads.into_iter().flat_map(|thread| thread.join()) {
            add_new(&mut learned.hosts, hosts);
            if let Err(gap) = result {
                learned.gaps.insert(name.clone(), gap.to_string());
            }
        }
    });
    learned
}

/// Why a manager's trial ended without a download.
enum Gap {
    OutOfTime,
    /// With the line that best says why.
    Failed(String),
    NoScratch(io::Error),
}

impl From<io::Error> for Gap {
    fn from(cause: io::Error) -> Self {
        Self::NoScratch(cause)
    }
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::OutOfTime => write!(f, "no download within {} s", TIME_LIMIT.as_secs()),
            Self::Failed(line) => write!(f, "its download failed: {:.200}", show::line(line)),
            Self::NoScratch(cause) => write!(f, "cannot try it in a sandbox: {cause}"),
        }
    }
}

struct Trial<'a> {
    wardsh: &'a Path,
    /// The PATH, without the folders that an agent can write to.
    path: Vec<PathBuf>,
    /// The variables that lead into such a folder, as that of an active virtualenv does.
    withheld: Vec<std::ffi::OsString>,
    deadline: Instant,
}

impl<'a> Trial<'a> {
    fn new(machine: &Machine, wardsh: &'a Path) -> Self {
        let mut withheld = Vec::new();
        for (name, value) in &machine.variables {
            let path = Path::new(value);
            if path.is_absolute() && !machine.workspace.is_trusted(&machine.disk.resolve(path)) {
                withheld.push(name.clone());
            }
        }
        let path = machine.trusted_folders().map(Path::to_owned).collect();
        Self { wardsh, path, withheld, deadline: Instant::now() + TIME_LIMIT }
    }

    /// Adds to `hosts` what `script` needs.
    fn until_it_works(&self, script: &str, hosts: &mut Vec<Host>) -> Result<(), Gap> {
        let folder = tempfile::Builder::new().prefix("wardsh-init-").tempdir()?;
        let base = folder.path().canonicalize()?;
        fs::create_dir(base.join("work"))?;
        let mut log = Reader::new(&base.join("state"));
        let mut reason = String::new();
        for _ in 0..MAX_TRIES {
            let output = self.run(script, hosts, &base)?;
            if output.status.success() {
                let printed = String::from_utf8_lossy(&output.stdout);
                add_new(hosts, printed.lines().filter_map(Url::clean).map(|url| url.host));
                return Ok(());
            }
            let known = hosts.len();
            while let Some(entry) = log.next()? {
                // An address is learned only from settings: it may be any service of this machine.
                let host = entry.host.and_then(|host| host.parse::<Host>().ok());
                add_new(hosts, host.filter(|host| host.address().is_none()));
            }
            if Instant::now() >= self.deadline {
                return Err(Gap::OutOfTime);
            }
            reason = reason_in(&String::from_utf8_lossy(&output.stderr));
            if hosts.len() == known {
                break;
            }
        }
        Err(Gap::Failed(reason))
    }

    fn run(&self, script: &str, hosts: &[Host], base: &Path) -> io::Result<Output> {
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        fs::write(base.join("tools.toml"), starter::for_trial(hosts, time_left))?;
        let mut command = Command::new(self.wardsh);
        for name in &self.withheld {
            command.env_remove(name);
        }
        command
            .args(["--registry", "../tools.toml", "--workspace", ".", "-c", script])
            .current_dir(base.join("work"))
            .env("PATH", env::join_paths(&self.path).map_err(io::Error::other)?)
            .env("WARDSH_STATE", base.join("state"))
            .stdin(Stdio::null())
            .output()
    }
}

/// wardsh's own line if there is one, since that names the host.
fn reason_in(stderr: &str) -> String {
    // Maven resets the colour even when it uses none.
    let stderr = stderr.replace("\x1b[0m", "");
    let ours = stderr.lines().rev().find_map(|line| line.strip_prefix("wardsh: "));
    let first = stderr.lines().find(|line| !line.trim().is_empty());
    ours.or(first).unwrap_or("it did not say why").trim().to_owned()
}

fn add_new(hosts: &mut Vec<Host>, more: impl IntoIterator<Item = Host>) {
    for host in more {
        if !hosts.contains(&host) {
            hosts.push(host);
        }
    }
}
