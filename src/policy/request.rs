//! What a caller asks for. Every way into wardsh makes one of these.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::machine::Environment;
use super::stdin::Offered;

/// It cannot be deserialised, so that a shim cannot send one and claim an origin.
pub struct Request {
    pub call: Call,
    pub origin: Origin,
    pub cwd: WorkingDirectory,
    pub stdin: Offered,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Call {
    /// bash, with these arguments.
    Shell(Vec<OsString>),
    /// A tool, a declared command or a harness.
    Program { name: OsString, args: Vec<OsString> },
}

/// The way by which a request came. Only the code that serves that way sets it.
pub enum Origin {
    /// `wardsh -c`, a script, or `wardsh run`.
    CommandLine,
    /// `wardsh -i`.
    Interactive,
    /// `wardsh launch`, whose program is a harness.
    Launch,
    /// An MCP connection.
    Mcp,
    /// wardsh itself, which asks an MCP server for its tools.
    Listing,
    /// `wardsh` inside the sandbox of a harness.
    Harness,
    /// A shim inside the shell's sandbox, with its environment.
    Shim(Environment),
}

#[derive(Clone, PartialEq)]
pub enum WorkingDirectory {
    OnHost(PathBuf),
    /// As a sandbox names it, which has a `/tmp` of its own.
    InSandbox(PathBuf),
}

impl Request {
    /// With no input.
    pub fn new(call: Call, origin: Origin, cwd: WorkingDirectory) -> Self {
        Self { call, origin, cwd, stdin: Offered::Nothing }
    }

    /// Whether its words do not say what it will run: a script, an interactive shell or a harness.
    pub fn is_open_ended(&self) -> bool {
        let is_string_option = |arg: &OsString| {
            arg.to_str().is_some_and(|arg| {
                arg.starts_with('-') && !arg.starts_with("--") && arg.contains('c')
            })
        };
        match (&self.origin, &self.call) {
            (Origin::Launch | Origin::Interactive, _) => true,
            (Origin::CommandLine | Origin::Harness, Call::Shell(args)) => {
                let is_option = |arg: &&OsString| arg.as_encoded_bytes().starts_with(b"-");
                !args.iter().take_while(is_option).any(is_string_option)
            }
            _ => false,
        }
    }

    /// Whether its output goes back into a shell, rather than to the agent.
    pub fn is_from_shell(&self) -> bool {
        matches!(self.origin, Origin::Shim(_))
    }
}

impl WorkingDirectory {
    pub fn path(&self) -> &PathBuf {
        let (Self::OnHost(path) | Self::InSandbox(path)) = self;
        path
    }
}

impl Call {
    pub fn words(&self) -> impl Iterator<Item = &OsStr> {
        let (name, args) = match self {
            Self::Shell(args) => (OsStr::new("bash"), args),
            Self::Program { name, args } => (name.as_os_str(), args),
        };
        [name].into_iter().chain(args.iter().map(OsString::as_os_str))
    }

    /// As a shell would take it.
    pub fn line(&self) -> String {
        let quoted = |word: &OsStr| {
            shlex::try_quote(&word.to_string_lossy()).map_or(String::new(), Into::into)
        };
        self.words().map(quoted).collect::<Vec<_>>().join(" ")
    }
}
