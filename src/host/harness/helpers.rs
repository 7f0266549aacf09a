//! Finds the hooks and other programs that the user's settings have a harness run, and the files
//! that they name. A harness takes a hook that cannot start to have allowed everything.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::table;
use crate::failure::{Failure, Result};
use crate::host::disk;
use crate::policy::{HostFacts, Machine, trusted};

/// Of a script, only so much is searched for the files that it names.
const MAX_SCRIPT_BYTES: u64 = 256 << 10;
const MAX_FILES: usize = 64;
const SCRIPTS: [&str; 7] = ["sh", "py", "js", "mjs", "cjs", "ts", "rb"];
/// These, and the folders above them, hold the files of many programs.
const SHARED_FOLDERS: [&str; 2] = [".config", ".local/share"];
/// A command may start with one of these, and needs no program for it.
const SHELLS_OWN: &str = "if for while until case select function time alias builtin cd command declare \
    eval exec exit export hash let local mapfile popd pushd read readarray readonly return set shopt \
    source trap type typeset ulimit umask unset wait";
/// The hooks of these events allow or deny no action. Shared settings often name a program for them
/// that only some machines have, such as one that plays a sound.
const NO_GUARDS: &str = "Notification SessionStart SessionEnd Stop StopFailure SubagentStart \
    SubagentStop PreCompact PostCompact PreCompress PostToolUse PostToolUseFailure AfterTool AfterAgent";

pub struct Helper {
    /// The setting that names it.
    setting: String,
    /// What it needs to see: its program, and the files in its command and its scripts.
    pub files: Vec<PathBuf>,
    /// The folders of its scripts, which may hold more of them.
    pub folders: Vec<PathBuf>,
    /// Its program, if that is not there.
    missing: Option<PathBuf>,
    /// Whether the user's own settings name it. Only then are its files shown for its sake.
    pub is_users: bool,
}

/// The harness starts in `cwd`.
pub fn find(machine: &Machine, harness: &str, cwd: &Path) -> Vec<Helper> {
    let mut files = table::files(machine, harness, &["settings", "providers", "copy"]);
    let root = &machine.workspace.root;
    let below_root = cwd.ancestors().filter(|folder| folder.starts_with(root) && folder != root);
    for folder in below_root.chain([&**root]) {
        files.extend(table::values(harness, "project").iter().map(|name| folder.join(name)));
    }
    let keys = table::values(harness, "commands");
    let mut helpers = Vec::new();
    for file in files {
        let mut commands = Vec::new();
        collect(&table::read(&file).unwrap_or_default(), "", &keys, &mut commands);
        // Whoever made the repository chose its hooks, and must not choose what is shown to them.
        let is_users = !file.starts_with(root);
        for (key, command) in
            commands.into_iter().filter(|(key, _)| is_users || key.contains("hooks"))
        {
            helpers.push(Helper::new(
                machine,
                format!("`{key}` in {}", file.display()),
                &command,
                is_users,
            ));
        }
    }
    helpers
}

/// Each command under one of `keys`, with the path of keys that leads to it.
fn collect(value: &Value, path: &str, keys: &[&str], commands: &mut Vec<(String, String)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, path, keys, commands)),
        Value::Object(members) if value["enabled"] != false => {
            // Claude Code lists every other project there.
            for (key, member) in
                members.iter().filter(|(key, _)| !["wardsh", "projects"].contains(&&***key))
            {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                if keys.contains(&&**key) && !member.is_object() {
                    commands
                        .push((path, [words(member), words(&value["args"])].concat().join(" ")));
                } else {
                    collect(member, &path, keys, commands);
                }
            }
        }
        _ => {}
    }
}

fn words(value: &Value) -> Vec<String> {
    match value {
        Value::String(line) => vec![line.clone()],
        Value::Array(items) => {
            let quoted = |item: &Value| Some(shlex::try_quote(item.as_str()?).ok()?.into_owned());
            items.iter().filter_map(quoted).collect()
        }
        _ => Vec::new(),
    }
}

impl Helper {
    fn new(machine: &Machine, setting: String, command: &str, is_users: bool) -> Self {
        let words = shlex::split(command).unwrap_or_default();
        // The words after `ROOT=$(git` are not the command's own.
        let program = words.iter().find(|word| !word.contains('=') || word.contains(['(', '`']));
        let mut helper = Self {
            setting,
            files: Vec::new(),
            folders: Vec::new(),
            missing: program.and_then(|program| missing(machine, program)),
            is_users,
        };
        let parts = command.split(is_separator).chain(words.iter().map(String::as_str));
        for word in parts {
            helper.add(machine, located(machine, word).or_else(|| on_path(machine, word)));
        }
        // This goes on through the files that it adds.
        let mut next = 0;
        while let Some(file) = helper.files.get(next).cloned().filter(|_| next < MAX_FILES) {
            helper.add_named_in(machine, &file);
            next += 1;
        }
        helper
    }

    fn add(&mut self, machine: &Machine, file: Option<PathBuf>) {
        let is_new = |file: &PathBuf| file.is_file() && !self.files.contains(file);
        let is_outside =
            |file: &PathBuf| !machine.workspace.is_writable(&disk::resolve(file).target);
        self.files.extend(file.filter(is_new).filter(is_outside));
    }

    fn add_named_in(&mut self, machine: &Machine, script: &Path) {
        let text = disk::read_start(script, MAX_SCRIPT_BYTES).filter(|text| !text.contains(&0));
        let Some(text) =
            text.filter(|_| is_code(machine, script) && script.starts_with(&machine.home))
        else {
            return;
        };
        let folder = disk::resolve(script).target.parent().map(Path::to_owned);
        let is_shared = |folder: &PathBuf| {
            SHARED_FOLDERS.iter().any(|shared| machine.home.join(shared).starts_with(folder))
        };
        self.folders.extend(folder.clone().filter(|folder| !is_shared(folder)));
        for name in trusted::interpreters(machine, script) {
            self.add(machine, located(machine, &name).or_else(|| on_path(machine, &name)));
        }
        for word in String::from_utf8_lossy(&text).split(is_separator) {
            let file = located(machine, word).or_else(|| on_path(machine, word));
            self.add(machine, file.filter(|file| file.starts_with(&machine.home)));
            self.add(machine, folder.as_ref().and_then(|it| module(machine, script, it, word)));
        }
    }

    /// What the harness must not change: its programs and scripts, and the folders in which Python
    /// looks for their modules.
    pub fn code(&self, machine: &Machine) -> Vec<PathBuf> {
        let scripts = self.files.iter().filter(|file| is_code(machine, file)).cloned();
        scripts.chain(self.python_folders(machine).map(|(_, folder)| folder)).collect()
    }

    /// Each Python script with its folder, where a new `json.py` would come before Python's own.
    fn python_folders(&self, machine: &Machine) -> impl Iterator<Item = (&PathBuf, PathBuf)> {
        let is_python = |file: &&PathBuf| {
            file.extension().is_some_and(|it| it == "py")
                || trusted::interpreters(machine, file).iter().any(|it| it.contains("python"))
        };
        let scripts = self.files.iter().filter(is_python);
        scripts.filter_map(|file| Some((file, disk::resolve(file).target.parent()?.to_owned())))
    }

    /// `facts` are the harness's own.
    fn fault(&self, facts: &HostFacts) -> Option<String> {
        if let Some(program) = &self.missing {
            let is_guard = self.setting.contains("hooks")
                && !NO_GUARDS.split(' ').any(|event| self.setting.contains(&format!(".{event}.")));
            return is_guard
                .then(|| format!("{}, which is missing. Install it", program.display()));
        }
        let writable = &facts.machine.workspace.writable;
        if let Some((script, _)) =
            self.python_folders(&facts.machine).find(|(_, folder)| writable.contains(folder))
        {
            return Some(format!(
                "{}, beside which the agent could plant a module. Move the script into a subfolder",
                script.display()
            ));
        }
        self.files.iter().find_map(|file| {
            let target = disk::resolve(file).target;
            let is_secret = facts.scan.protections.covers(&target)
                || facts.scan.secret_paths.covers(&target, false, "/".as_ref());
            let reason = match (is_secret, facts.installed.view.shows(&target)) {
                (true, _) => {
                    "is a secret path. If it holds no secret, add it to `not_secret` under [paths]"
                }
                (false, false) => {
                    "is outside the sandbox. Add it to `readable` under [harnesses.NAME]"
                }
                (false, true) => return None,
            };
            Some(format!("{}, which {reason}", file.display()))
        })
    }
}

/// Refuses a launch under which one of `helpers` would not work.
pub fn check_helpers(helpers: &[Helper], facts: &HostFacts) -> Result<()> {
    let describe =
        |helper: &Helper| Some(format!("{} needs {}", helper.setting, helper.fault(facts)?));
    let faults = Vec::from_iter(helpers.iter().filter_map(describe));
    if faults.is_empty() {
        return Ok(());
    }
    Err(Failure::refused(format_args!(
        "these would not work under `wardsh launch`, so mend or remove each: {}",
        faults.join("; ")
    )))
}

/// Whether `file` is a program or a script.
fn is_code(machine: &Machine, file: &Path) -> bool {
    machine.disk.is_program(file)
        || file.extension().is_some_and(|it| SCRIPTS.iter().any(|known| it == *known))
}

/// `program` is the first word of a command.
fn missing(machine: &Machine, program: &str) -> Option<PathBuf> {
    let program = program.split([';', '|', '&', '<', '>']).next()?;
    if let Some(path) = located(machine, program) {
        return Some(path).filter(|path| !path.exists());
    }
    let is_name = program.starts_with(char::is_alphanumeric)
        && program.chars().all(|c| c.is_alphanumeric() || "-_.+".contains(c))
        && !SHELLS_OWN.split(' ').any(|own| own == program);
    let is_installed = machine.search_path.all.iter().any(|folder| folder.join(program).is_file());
    (is_name && !is_installed).then(|| program.into())
}

/// The script that `word` names from the `folder` of `script`, as `./util` or `$HERE/lib.sh` do.
fn module(machine: &Machine, script: &Path, folder: &Path, word: &str) -> Option<PathBuf> {
    let (start, rest) = word.split_once('/')?;
    let file = if start == ".." { folder.parent()? } else { folder }.join(rest);
    let with_ending = file.with_added_extension(script.extension().unwrap_or_default());
    [file, with_ending]
        .into_iter()
        .find(|file| file.starts_with(&machine.home) && file.is_file() && is_code(machine, file))
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || "'\"`=<>;|&(),".contains(c)
}

/// The path that `word` stands for, if it is a full one.
fn located(machine: &Machine, word: &str) -> Option<PathBuf> {
    let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
    let path = in_home.map_or(word.into(), |rest| machine.home.join(rest));
    Some(path).filter(|path| path.is_absolute() && !path.to_string_lossy().contains(['$', '*']))
}

fn on_path(machine: &Machine, name: &str) -> Option<PathBuf> {
    let is_name = !name.is_empty() && !name.contains('/');
    is_name.then(|| machine.trusted_programs(name).next()).flatten()
}
