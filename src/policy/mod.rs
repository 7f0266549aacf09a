//! Turns the registry and a request into a verdict that carries its launch plan. Starts nothing.
//!
//! [`Policy::new`] looks at the machine once: the workspace, the declared programs and what is
//! visible. What in that is secret is surveyed for each call. [`Policy::judge`] then decides.

mod action;
mod argv;
mod branch;
mod commondir;
mod environment;
mod git;
mod git_config;
mod git_guards;
mod git_includes;
mod git_settings;
mod guards;
mod harness;
mod held_files;
mod mounts;
mod named_paths;
mod network;
mod operator;
mod programs;
mod refusals;
mod reservation;
mod route;
mod scan;
mod secret_paths;
mod sensitive;
mod stdin;
mod survey;
mod tool;
mod tool_call;
mod verdict;
mod view;
mod workspace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use self::branch::branch;
pub use self::harness::HARNESS;
pub use self::held_files::HeldFile;
pub use self::mounts::{OUTPUTS, SHIMS};
pub use self::network::trust;
pub use self::operator::{Machine, Notifier};
use self::programs::{Declared, Resolver, SearchPath};
use self::route::Route;
pub use self::stdin::{Offered, Stdin};
use self::survey::Survey;
pub use self::verdict::{Call, Launch, Request, Starts, Verdict, Write};
use self::view::View;
use self::workspace::Workspace;
pub use self::workspace::all_outputs;
use crate::failure::{Failure, Result};
use crate::places::Places;
use crate::registry::{Name, Registry};

pub struct Policy {
    pub registry: Registry,
    workspace: Workspace,
    search: SearchPath,
    view: View,
    survey: Mutex<Arc<Survey>>,
    /// The registry, wardsh itself and the harnesses' settings.
    own: Vec<PathBuf>,
    shell: Arc<Declared>,
    /// A tool that cannot be resolved fails only the calls that need it.
    tools: BTreeMap<Name, Result<tool::Resolved>>,
    bash: PathBuf,
    wardsh: PathBuf,
    state: PathBuf,
}

/// What the caller chose, beside the registry's contents.
#[derive(Clone, Copy)]
pub struct Choices<'a> {
    pub registry_file: Option<&'a Path>,
    pub workspace: Option<&'a Path>,
    /// Where wardsh was started. The other paths here begin there.
    pub cwd: &'a Path,
    /// A script for the shell, which is made visible.
    pub script: Option<&'a Path>,
}

impl Policy {
    pub fn new(registry: Registry, places: &Places, choices: &Choices) -> Result<Self> {
        let workspace = Workspace::open(choices.workspace, choices.cwd, &registry.paths, places)?;
        let search = SearchPath::new(&workspace);
        let given = |path: &Path| Route::from(choices.cwd, path);

        let mut view = View::new(&workspace);
        let bash = search.find("bash".as_ref(), &workspace).next();
        let bash =
            bash.ok_or_else(|| Failure::error("bash is not installed, and wardsh needs it"))?;
        let commands: Vec<&str> =
            registry.shell.commands.iter().map(|entry| &**entry).chain(["bash"]).collect();
        let shell = Resolver::resolve(&commands, &search, &workspace, &mut view).for_shell();
        let tools = registry.tools.iter().map(|(name, tool)| {
            (
                name.clone(),
                tool::resolve(name, tool.as_ref(), &places.wardsh, &search, &workspace, &mut view),
            )
        });
        let tools = tools.collect();
        for route in registry
            .paths
            .readable
            .iter()
            .chain(&registry.paths.writable)
            .filter_map(|path| workspace.route(path))
        {
            view.show_and_search(&route, &workspace);
        }
        for path in choices.workspace.iter().chain(&choices.script) {
            view.show(&given(path), &workspace);
        }

        let secrets = Survey::secrets(&registry, &workspace, &places.state);
        if secrets.covers(&workspace.root, true, &workspace.root) {
            return Err(workspace.unfit("it is a secret path"));
        }
        view.settle(&secrets);

        let mut own = vec![places.wardsh.clone()];
        own.extend(choices.registry_file.map(|file| choices.cwd.join(file)));
        for folder in
            places.config.iter().filter(|folder| workspace.is_writable(&Route::of(folder).end))
        {
            // Were it missing, the agent could put the next call's registry there.
            crate::places::private_folder(folder)?;
            own.push(folder.clone());
        }
        own.extend(harness::settings(&workspace));
        let survey = Mutex::new(Survey::take(secrets, &workspace, &view, &own)?);
        let (wardsh, state) = (places.wardsh.clone(), places.state.clone());
        let policy = Self {
            registry,
            workspace,
            search,
            view,
            survey,
            own,
            shell,
            tools,
            bash,
            wardsh,
            state,
        };
        policy.check_paths(choices.script.map(Into::into).as_slice(), choices.cwd, false)?;
        Ok(policy)
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn outputs(&self) -> PathBuf {
        self.workspace.outputs()
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace.root
    }
}
