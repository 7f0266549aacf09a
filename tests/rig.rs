//! A throwaway machine for one test: a home, a workspace, a registry and a made-up credential.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub const SHELL: &str =
    "[shell]\ncommands = ['@core', 'git', 'python3', 'make', './']\nmax_output = 1000000\n";

/// `probe` runs any shell code with the credential, so a test can act as a careless tool would.
pub const PROBE: &str = "
[credentials.main]
env = 'MAIN_TOKEN'
[tools.probe]
program = 'sh'
args = ['-c']
credential = 'main'
inject = { env = 'TOKEN' }
runs = ['@core', 'python3']
reads = '*'
";

/// For a test with a server in the shell. It changes nothing where there are namespaces.
pub const SHARED_LOOPBACK: &str = "[sandbox]\naccept = ['shared-loopback']\n";

pub struct Rig {
    _folder: tempfile::TempDir,
    pub base: PathBuf,
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// The value of the credential `main`.
    pub canary: String,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn random() -> String {
    let mut bytes = [0; 32];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).unwrap();
    bytes
        .map(|byte| {
            b"abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789"[byte as usize % 56] as char
        })
        .iter()
        .collect()
}

/// Disguised, as `rev` would: a leak that the redactor hides is still a broken sandbox.
pub fn reversed(text: &str) -> String {
    text.chars().rev().collect()
}

pub fn wardsh() -> &'static str {
    env!("CARGO_BIN_EXE_wardsh")
}

/// `scripts/test` runs the promises' tests both ways.
pub fn has_namespaces() -> bool {
    Command::new("unshare").args(["-Urn", "true"]).stderr(Stdio::null()).status().unwrap().success()
}

/// A program that `scripts/test` puts on the PATH.
pub fn installed(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let found =
        std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on the PATH: use scripts/test"))
}

impl Rig {
    pub fn new() -> Self {
        Self::with("")
    }

    /// The usual shell and `probe`, then `more`. `BASE` in it stands for the rig's folder.
    pub fn with(more: &str) -> Self {
        let rig = Self::under("/var/tmp");
        rig.registry(&format!("{SHELL}{PROBE}{more}"));
        rig
    }

    /// With no registry of its own, so the built-in one serves.
    pub fn under(parent: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("wardsh-test-").tempdir_in(parent).unwrap();
        let base = folder.path().canonicalize().unwrap();
        let rig = Self {
            home: base.join("home"),
            workspace: base.join("work"),
            base,
            canary: random(),
            _folder: folder,
        };
        rig.write(
            "../home/.gitconfig",
            "[user]\nname = Test\nemail = test@localhost\n[init]\ndefaultBranch = main\n",
        );
        rig
    }

    /// With the tool `post`, whose every call is a write. It adds its arguments and its input to the
    /// file `effects`, and then runs the file `then`.
    pub fn with_post(keys: &str) -> Self {
        let rig = Self::with(&format!(
            "[tools.post]\nprogram = 'BASE/post'\ncredential = 'main'\ninject = {{ env = 'TOKEN' }}\nruns = ['@core']\n\
             workspace = 'write'\nwrites = '*'\n{keys}"
        ));
        let (effects, then) = (rig.write("effects", ""), rig.write("then", ""));
        rig.script(
            "../post",
            &format!(
                "#!/bin/sh\necho \"$*$(cat)\" >> {}\n. {}\n",
                effects.display(),
                then.display()
            ),
        );
        rig
    }

    pub fn effects(&self) -> Vec<String> {
        self.read("effects").lines().map(str::to_owned).collect()
    }

    pub fn registry(&self, text: &str) {
        self.write(
            "../home/.config/wardsh/tools.toml",
            format!("version = 1\n{}", text.replace("BASE/", &format!("{}/", self.base.display()))),
        );
    }

    /// `path` is relative to the workspace.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(&self.workspace).unwrap();
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.canonicalize().unwrap()
    }

    pub fn script(&self, path: &str, content: &str) -> PathBuf {
        // Copied by another process: a file that any thread of this one has open cannot be run.
        let (draft, path) = (self.write("../draft", content), self.write(path, ""));
        assert!(Command::new("cp").arg(draft).arg(&path).status().unwrap().success());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .current_dir(&self.workspace)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("HOME", &self.home)
            .env("LANG", "C.UTF-8")
            .env("MAIN_TOKEN", &self.canary);
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(wardsh());
        command.args(args);
        command
    }

    /// wardsh, which is told that the kernel's Landlock has this version, and so uses no more.
    pub fn on_landlock(&self, version: u32) -> Command {
        let mut command = self.program("strace");
        let answer = format!("--inject=landlock_create_ruleset:retval={version}:when=1");
        command.args(["-o", "/dev/null", "--trace=landlock_create_ruleset", &answer, wardsh()]);
        command
    }

    pub fn call(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    pub fn sh(&self, string: &str) -> Ran {
        self.call(&["-c", string])
    }

    pub fn run(&self, argv: &[&str]) -> Ran {
        self.call(&[&["run"], argv].concat())
    }

    /// Plain bash, with no sandbox.
    pub fn outside(&self, string: &str) -> Ran {
        Ran::of(self.program("bash").args(["-c", string]))
    }

    /// The same, with mounts of its own that it shares as `propagation` says. `$0` is wardsh.
    pub fn with_mounts(&self, propagation: &str, string: &str) -> Ran {
        let unshare = ["-Urm", "--propagation", propagation, "bash", "-c", string, wardsh()];
        Ran::of(self.program("unshare").args(unshare))
    }

    pub fn feed(&self, args: &[&str], input: &[u8]) -> Ran {
        Ran::fed(&mut self.command(args), input)
    }

    /// Starts a call, and waits for its first line.
    pub fn start(&self, args: &[&str]) -> Child {
        let mut child = self.command(args).spawn().unwrap();
        let mut line = String::new();
        BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "{:?}", Ran::wait(child));
        child
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        Self::wait(command.spawn().unwrap())
    }

    pub fn fed(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            Self::wait(child)
        })
    }

    pub fn wait(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// It succeeded; gives its stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        assert_ne!(self.code, 0, "{self:?}");
        self
    }

    /// It ended with `code`, and a message of ours has `words`.
    #[track_caller]
    pub fn says(self, code: i32, words: &str) -> Self {
        let said = self.err.lines().any(|line| line.starts_with("wardsh:") && line.contains(words));
        assert!(self.code == code && said, "wanted {code} and {words:?}: {self:?}");
        self
    }

    #[track_caller]
    pub fn lacks(self, secret: &str) -> Self {
        for form in [secret, &reversed(secret)] {
            assert!(!self.out.contains(form) && !self.err.contains(form), "leaked: {self:?}");
        }
        self
    }
}

/// The ids of the processes whose command line has `mark`.
pub fn processes_with(mark: &str) -> Vec<String> {
    let has_mark = |id: &String| {
        fs::read(format!("/proc/{id}/cmdline"))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains(mark))
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .filter(has_mark)
        .collect()
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(20), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(child: &Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}
