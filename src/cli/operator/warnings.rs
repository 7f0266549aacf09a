//! Declarations that are valid, but put a credential at risk or cannot work on this machine.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::show;
use crate::cli::options::Options;
use crate::cli::startup::Startup;
use crate::dirs::Dirs;
use crate::policy::Machine;
use crate::registry::{self, Credential, Effect, Fault, Network, Registry, Tool};

/// Programs that run what their arguments say. A version at the end of a name does not count.
const INTERPRETERS: &str = "ash awk bash bun busybox csh dash deno env find fish gawk java ksh lua make mawk \
    node nodejs npx perl php pwsh pypy python Rscript ruby sed sh tclsh tcsh uv uvx xargs zsh";

/// In the order of the text.
pub fn all(registry: &Registry, machine: &Machine, dirs: &Dirs) -> Vec<Fault> {
    let mut warnings = Vec::new();
    for (name, credential) in &registry.credentials {
        if let Some(risk) = of_credential(credential.as_ref(), machine) {
            warnings.push(Fault::new(credential.span(), format!("credential `{name}`: {risk}")));
        }
    }
    for (name, tool) in &registry.tools {
        for risk in of_tool(name, tool.as_ref(), machine, dirs) {
            warnings.push(Fault::new(tool.span(), format!("tool `{name}`: {risk}")));
        }
    }
    warnings.sort_by_key(|warning| warning.span.start);
    warnings
}

fn of_credential(credential: &Credential, machine: &Machine) -> Option<String> {
    if let Some(variables) = &credential.env {
        return Some(format!(
            "it is in the environment ({}), which the harness shares and may show the agent. Use `file` or \
             `command`, or start the harness with `wardsh launch`",
            variables.iter().map(|name| &**name).collect::<Vec<_>>().join(", ")
        ));
    }
    if let Some(program) = credential.command.iter().flatten().next() {
        return (!machine.has_program(program)).then(|| format!("{program} is not installed"));
    }
    let file = credential.file.as_ref()?;
    match machine
        .resolve(file)
        .filter(|path| path.exists())
        .and_then(|path| path.target.metadata().ok())
    {
        None => Some(format!("there is no file {file}")),
        Some(found) if found.mode() & 0o044 != 0 => {
            Some(format!("others can read its file. Run: chmod 600 {file}"))
        }
        Some(_) => None,
    }
}

fn of_tool(name: &str, tool: &Tool, machine: &Machine, dirs: &Dirs) -> Vec<String> {
    let program = tool.program.as_deref().unwrap_or(name);
    let is_helper = program.starts_with("wardsh-") && dirs.wardsh.with_file_name(program).exists();
    let has_credential = tool.credential.is_some();
    let has_value = has_credential && !tool.has_placeholder();
    // With a script among its fixed arguments, or actions alone, the agent does not choose the code.
    let takes_code = is_interpreter(program)
        && !(tool.reads.is_empty() && tool.writes.is_empty())
        && tool.args.iter().all(|arg| arg.starts_with('-'));
    let started = tool.runs.iter().find(|entry| {
        ["*", "@core", "@python", "@node"].contains(&&***entry) || is_interpreter(entry)
    });
    let has_writes = !tool.writes.is_empty()
        || tool.actions.values().any(|action| action.as_ref().effect == Effect::Write);

    let mut risks = Vec::new();
    if has_credential && takes_code {
        risks.push(format!(
            "{program} is an interpreter, so the agent's own code gets the credential. Name a script in `args`"
        ));
    } else if let Some(entry) = started.filter(|_| has_value) {
        risks.push(format!(
            "with \"{entry}\" in `runs`, an interpreter can get the credential. Name only the programs that it needs"
        ));
    }
    if has_credential && tool.network == Network::Any {
        risks.push(
            "with network = \"any\", its credential can be sent to any host. List its hosts".into(),
        );
    }
    if tool.approval && !has_writes {
        risks.push(
            "`approval` is for writes, and it declares none. Move such calls to `writes`".into(),
        );
    }
    if !is_helper && !machine.has_program(program) {
        risks.push(format!("{program} is not installed"));
    }
    risks
}

fn is_interpreter(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or_default();
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".*".contains(c));
    INTERPRETERS.split_whitespace().any(|interpreter| interpreter == name)
}

/// People expect a `tools.toml` in the working directory to count.
pub fn stray_registry(in_use: Option<&Path>) -> Option<String> {
    let here = Path::new("tools.toml").canonicalize().ok()?;
    (in_use.and_then(|file| file.canonicalize().ok()) != Some(here)).then(|| {
        format!(
            "./tools.toml is not the registry in use; that is {}. wardsh never looks in the working \
             directory, where the agent writes. Move it to ~/.config/wardsh/, or name it with --registry",
            show::line(&registry::origin(in_use))
        )
    })
}

/// The agent can read a file that git has, whatever covers it. Outside a workspace there is none.
pub fn tracked_secrets(registry: Registry, options: &Options) -> Vec<String> {
    let inventory = Startup::read(options).and_then(|startup| startup.inventory_for(registry));
    let Ok(inventory) = inventory else { return Vec::new() };
    let tracked =
        inventory.scan(&Default::default()).map_or(Vec::new(), |scanned| scanned.tracked_dotenv);
    let warning = |file: &PathBuf| {
        format!(
            "git tracks {}, which seems to hold a secret. What was committed cannot be hidden from the agent, only \
             masked in its output. If it is real, replace it, and take the file out of git",
            show::line(&inventory.machine.workspace.name_of(file))
        )
    };
    tracked.iter().map(warning).collect()
}
