//! A made-up host for the policy's tests. None of its paths exists.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::facts::{HostFacts, Installed, Programs, Protections, SecretScan, ToolFacts};
use super::machine::{Machine, SearchPath, TrustedFolder};
use super::paths::{Disk, Entry};
use super::secret_paths::SecretPaths;
use super::spec::Guards;
use super::spec::{ExecAllowlist, PathRule, Protection, Spec};
use super::view::View;
use super::workspace::Workspace;
use crate::registry::{Network, Registry};

const PROGRAMS: [&str; 7] = ["bash", "cat", "env", "git", "nc", "psql", "tracker"];
const FILES: [&str; 7] = [
    "/home/user/.ssh/id_ed25519",
    "/home/user/token",
    "/home/user/project/.env",
    "/home/user/project/.git/config",
    "/home/user/project/docs/page.md",
    "/home/user/other/notes",
    "/state/workspaces/1/tmp/draft",
];

struct MadeUpDisk(BTreeMap<PathBuf, Entry>);

impl Disk for MadeUpDisk {
    fn entry(&self, path: &Path) -> Entry {
        match self.0.get(path) {
            Some(entry) => entry.clone(),
            None if self.0.keys().any(|inner| inner.starts_with(path)) => Entry::Folder,
            None => Entry::Missing,
        }
    }

    fn shebang(&self, _: &Path) -> Option<String> {
        None
    }
}

fn in_bin(name: &str) -> PathBuf {
    Path::new("/usr/bin").join(name)
}

fn machine() -> Machine {
    let mut entries = BTreeMap::new();
    for (path, inode) in PROGRAMS.map(in_bin).into_iter().chain(FILES.map(PathBuf::from)).zip(1..) {
        let is_executable = path.starts_with("/usr");
        entries.insert(path, Entry::File { is_executable, id: (1, inode) });
    }
    entries.insert("/home/user/project/link".into(), Entry::Symlink(".env".into()));
    let variables = [("LANG", "C"), ("UNRELATED", "x"), ("REGION", "north")];
    let bin = TrustedFolder { as_written: "/usr/bin".into(), resolved: "/usr/bin".into() };
    Machine {
        disk: Box::new(MadeUpDisk(entries)),
        variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
        user: "user".into(),
        home: "/home/user".into(),
        workspace: Workspace {
            root: "/home/user/project".into(),
            outer: Vec::new(),
            writable: vec!["/home/user/project".into()],
            state: "/state/workspaces/1".into(),
        },
        guards_sockets: true,
        can_listen: true,
        authorities: None,
        search_path: SearchPath { all: vec!["/usr/bin".into()], trusted: vec![bin] },
    }
}

fn programs<'a>(names: impl IntoIterator<Item = &'a str>) -> Arc<Programs> {
    let mut programs = Programs::default();
    let mut allowlist = ExecAllowlist::default();
    for name in names {
        programs.names.add(name);
        allowlist.files.push(in_bin(name));
    }
    Arc::new(Programs { allowlist: allowlist.into(), ..programs })
}

/// The workspace `/home/user/project` is a checkout with a `.env`.
pub fn facts(registry: &Registry) -> HostFacts {
    let machine = machine();
    let mut tools = BTreeMap::new();
    for (name, tool) in &registry.tools {
        let program = tool.as_ref().program.as_deref().unwrap_or(name);
        let found = ToolFacts {
            program: in_bin(program),
            programs: programs([program]),
            interpreters: Vec::new(),
        };
        tools.insert(name.clone(), Ok(found));
    }
    let installed = Installed {
        view: View::new(&machine),
        wardsh: in_bin("wardsh"),
        bash: in_bin("bash"),
        shell: programs(registry.shell.commands.iter().map(|name| &**name)),
        tools,
        script: None,
        harness: None,
    };
    let root = &machine.workspace.root;
    let scan = SecretScan {
        secret_paths: SecretPaths::new(registry, &machine, "/state".as_ref()),
        protections: Protections {
            covered: [(root.join(".env"), false)].into(),
            read_only: vec![root.join(".git/config")],
            no_rename: [root.join(".git")].into(),
            substitutes: BTreeMap::new(),
        },
        git_config: Vec::new(),
        git_config_for_shell: Vec::new(),
        git_files: Vec::new(),
        missing_settings: Vec::new(),
        unseen_worktrees: Vec::new(),
    };
    HostFacts { machine: machine.into(), installed: installed.into(), scan: scan.into() }
}

/// For the tests of a back end, which need specs that the policy would not make.
#[derive(Default)]
pub struct SpecParts {
    pub paths: Vec<PathRule>,
    pub protections: Vec<(PathBuf, Protection)>,
    pub exec_folders: Vec<PathBuf>,
    pub network: Network,
    pub has_shims: bool,
    pub max_processes: u32,
}

impl SpecParts {
    pub fn build(self) -> Spec {
        Spec {
            program: in_bin("true"),
            argv: Vec::new(),
            env: BTreeMap::new(),
            cwd: "/".into(),
            paths: self.paths,
            guards: Guards { protections: self.protections, ..Guards::default() },
            copies: "/state/copies".into(),
            exec: Arc::new(ExecAllowlist { files: Vec::new(), folders: self.exec_folders }),
            network: self.network,
            published_ports: Vec::new(),
            is_screened: false,
            runs_agents_code: false,
            has_shims: self.has_shims,
            is_persistent: false,
            may_share_loopback: false,
            short_tmp: "/state/t".into(),
            max_processes: self.max_processes,
            max_open_files: 100,
        }
    }
}
