//! A throwaway machine for one test: a home, a workspace, a registry and a made-up credential.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Once};
use std::time::{Duration, Instant};

use rustix::process::Signal;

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

/// Runs its arguments as a command with user namespaces denied.
pub const WITHOUT_NAMESPACES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/without-namespaces");

/// Exit statuses that do not show that a guard stopped a program: success, a panic, a time-out,
/// wardsh's own failure, a missing program, and death by SIGILL, SIGABRT, SIGBUS or SIGSEGV.
const NOT_A_PLAIN_FAILURE: [i32; 10] = [0, 101, 124, 125, 127, 132, 134, 135, 139, KILLED];
/// In place of an exit status, for a process that a signal ended.
const KILLED: i32 = -1;

pub struct Rig {
    _folder: tempfile::TempDir,
    pub base: PathBuf,
    pub home: PathBuf,
    pub workspace: PathBuf,
    /// The value of the credential `main`.
    pub canary: String,
}

/// The exit status and the output of a finished process.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// 32 random letters and digits.
pub fn random() -> String {
    const ALPHABET: &[u8] = b"abcdefghijkmnpqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ23456789";
    let mut bytes = [0; 32];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).unwrap();
    bytes.iter().map(|&byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()])).collect()
}

/// Disguises `text` as `rev` does. A leak that the redactor hides is still a broken sandbox.
pub fn reversed(text: &str) -> String {
    text.chars().rev().collect()
}

/// The folder with wardsh and its helpers: `$WARDSH_BIN`, or else where cargo built them.
pub fn bin_folder() -> PathBuf {
    match std::env::var_os("WARDSH_BIN") {
        Some(folder) => fs::canonicalize(folder).expect("WARDSH_BIN must name a folder"),
        None => Path::new(env!("CARGO_BIN_EXE_wardsh")).parent().unwrap().to_owned(),
    }
}

/// The path of the program under test.
pub fn wardsh() -> &'static str {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| bin_folder().join("wardsh"));
    PATH.to_str().unwrap()
}

/// False under `tests/without-namespaces` and in a container, where wardsh uses its other back end.
pub fn has_namespaces() -> bool {
    let with_own_proc = ["-Urnpf", "--mount-proc", "true"];
    Command::new("unshare").args(with_own_proc).stderr(Stdio::null()).status().unwrap().success()
}

/// A program that `scripts/test` puts on the PATH.
pub fn installed(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let found =
        std::env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on the PATH: use scripts/test"))
}

/// The Python that has the tests' packages, and the folder of their packages from npm.
pub fn python_and_node_modules() -> (PathBuf, PathBuf) {
    let programs = installed("mcp-server-everything").with_file_name("");
    (installed("mcp").with_file_name("python"), programs.parent().unwrap().to_owned())
}

/// In place of `SHELL`. Its `$PY` is that Python, and its node finds those packages.
pub fn shell_with_clients() -> String {
    let (python, modules) = python_and_node_modules();
    let environment = python.ancestors().nth(2).unwrap();
    format!(
        "[paths]\nreadable = [{environment:?}, {modules:?}]\n[shell]\nmax_output = 1000000\n\
         commands = ['@core', '@python', '@node', 'git', 'curl', 'psql', '/usr/lib/postgresql/', './']\n\
         env = {{ PY = {python:?}, NODE_PATH = {modules:?} }}\n"
    )
}

/// Makes the tests' children start with each signal's default action.
///
/// A script's background job ignores SIGINT and SIGQUIT, `nohup` ignores SIGHUP, and children inherit
/// that. They do not inherit a handler, so each ignored signal gets one that does nothing.
fn reset_signals_for_children() {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    let ignored = u64::from_str_radix(mask.trim(), 16).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let _context = runtime.enter();
    for signal in [
        Signal::HUP,
        Signal::INT,
        Signal::QUIT,
        Signal::TERM,
        Signal::USR1,
        Signal::USR2,
        Signal::TSTP,
        Signal::XFSZ,
    ] {
        let number = signal.as_raw();
        if ignored & (1 << (number - 1)) != 0 {
            // tokio leaves its handler installed when the listener is dropped.
            drop(tokio::signal::unix::signal(number.into()).unwrap());
        }
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::with("")
    }

    /// With a registry of `SHELL`, `PROBE` and `more`. `BASE` in it stands for the rig's folder.
    pub fn with(more: &str) -> Self {
        let rig = Self::under("/var/tmp");
        rig.registry(&format!("{SHELL}{PROBE}{more}"));
        rig
    }

    /// In the folder `parent`, and with no registry, so wardsh uses the built-in one.
    pub fn under(parent: &str) -> Self {
        static SIGNALS: Once = Once::new();
        SIGNALS.call_once(reset_signals_for_children);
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
    /// file `effects`, and then runs the file `then`, unless that is empty.
    pub fn with_post(keys: &str) -> Self {
        let rig = Self::with(&format!(
            "[tools.post]\nprogram = 'BASE/post'\ncredential = 'main'\ninject = {{ env = 'TOKEN' }}\nruns = ['@core']\n\
             workspace = 'write'\nwrites = '*'\n{keys}"
        ));
        let effects = rig.write("effects", "");
        let then = rig.write("then", "");
        rig.script(
            "../post",
            &format!(
                "#!/bin/sh\necho \"$*$(cat)\" >> {}\n[ ! -s {1} ] || . {1}\n",
                effects.display(),
                then.display()
            ),
        );
        rig
    }

    /// One line for each time that `post` has run.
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

    /// Like `write`, for an executable file.
    pub fn script(&self, path: &str, content: &str) -> PathBuf {
        // `cp` writes it, because a file that any thread of this process has open cannot be run.
        let draft = self.write("../draft", content);
        let path = self.write(path, "");
        assert!(Command::new("cp").arg(draft).arg(&path).status().unwrap().success());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.workspace.join(path)).unwrap()
    }

    /// Any program, to be started in the workspace with only the rig's variables.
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

    /// wardsh with `args`, not started yet.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(wardsh());
        command.args(args);
        command
    }

    /// wardsh, told that the kernel's Landlock has this version, so that it uses no later feature.
    pub fn on_landlock(&self, version: u32) -> Command {
        let mut command = self.program("strace");
        let answer = format!("--inject=landlock_create_ruleset:retval={version}:when=1");
        command.args(["-o", "/dev/null", "--trace=landlock_create_ruleset", &answer, wardsh()]);
        command
    }

    /// wardsh with its wall clock moved by `offset`, such as `+1h`. Files keep their real times.
    pub fn with_clock(&self, offset: &str, args: &[&str]) -> Ran {
        let mut command = self.program("faketime");
        command.env("NO_FAKE_STAT", "1").args(["--exclude-monotonic", "-f", offset, wardsh()]);
        Ran::of(command.args(args))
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

    /// Plain bash in a mount namespace with this `propagation`. `$0` is wardsh.
    pub fn with_mounts(&self, propagation: &str, string: &str) -> Ran {
        let unshare = ["-Urm", "--propagation", propagation, "bash", "-c", string, wardsh()];
        Ran::of(self.program("unshare").args(unshare))
    }

    /// Like `call`, with `input` on stdin.
    pub fn feed(&self, args: &[&str], input: &[u8]) -> Ran {
        Ran::fed(&mut self.command(args), input)
    }

    /// The files below `folders` that hold `secret`, forwards or backwards. Bash expands `folders`.
    #[track_caller]
    pub fn files_with(&self, secret: &str, folders: &str) -> Vec<String> {
        let control = self.write(&format!("../{}", random()), secret);
        let grep = format!("grep -rlF -e \"$1\" -e \"$2\" \"$0\" {folders}");
        let mut command = self.program("bash");
        command.args(["-c", &grep]).arg(&control).args([secret, &reversed(secret)]);
        let found = Ran::of(&mut command).ok();
        fs::remove_file(&control).unwrap();
        let name = control.file_name().unwrap().to_str().unwrap();
        found.lines().filter(|path| !path.ends_with(name)).map(str::to_owned).collect()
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

    /// A panic fails the test, whatever the test goes on to assert.
    pub fn wait(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let ran = Self {
            code: output.status.code().unwrap_or(KILLED),
            out: String::from_utf8_lossy(&output.stdout).into_owned(),
            err: String::from_utf8_lossy(&output.stderr).into_owned(),
        };
        assert!(!ran.has(" panicked at "), "{ran:?}");
        ran
    }

    /// Whether stdout or stderr has `text`.
    pub fn has(&self, text: &str) -> bool {
        self.out.contains(text) || self.err.contains(text)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Asserts success, and returns stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    /// Asserts that the program ran and failed, or that wardsh refused it.
    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(!NOT_A_PLAIN_FAILURE.contains(&self.code), "wanted a plain failure: {self:?}");
        self
    }

    /// Asserts that a program failed with EACCES.
    #[track_caller]
    pub fn fails_with_eacces(self) -> Self {
        self.fails().shows("Permission denied")
    }

    /// Asserts the exit status, and that a message of wardsh's has `words`.
    #[track_caller]
    pub fn says(self, code: i32, words: &str) -> Self {
        let said = self.err.lines().any(|line| line.starts_with("wardsh:") && line.contains(words));
        assert!(self.code == code && said, "wanted {code} and {words:?}: {self:?}");
        self
    }

    /// Asserts that stdout or stderr has `text`.
    #[track_caller]
    pub fn shows(self, text: &str) -> Self {
        assert!(self.has(text), "wanted {text:?}: {self:?}");
        self
    }

    /// Asserts that neither stream has `secret`, forwards or backwards. That also holds if nothing
    /// ran, so pair it with a control, such as `shows` or `says`, that the probe did.
    #[track_caller]
    pub fn lacks(self, secret: &str) -> Self {
        assert!(!self.out.is_empty() || !self.err.is_empty(), "no output to search: {self:?}");
        assert!(!self.has(secret) && !self.has(&reversed(secret)), "leaked: {self:?}");
        self
    }
}

/// The ids of the processes whose command line has `mark`.
pub fn processes_with(mark: &str) -> Vec<String> {
    let mut ids = Vec::new();
    for entry in fs::read_dir("/proc").unwrap().flatten() {
        let Ok(line) = fs::read(entry.path().join("cmdline")) else { continue };
        if String::from_utf8_lossy(&line).contains(mark) {
            ids.push(entry.file_name().to_string_lossy().into_owned());
        }
    }
    ids
}

/// Waits until `holds` is true. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(child: &Child, signal: Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(child), signal).unwrap();
}
