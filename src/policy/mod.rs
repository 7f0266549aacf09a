//! Turns the registry and a request into a verdict that carries its launch plan. Starts nothing.
//!
//! [`Policy::new`] surveys the machine once: the workspace, the declared programs, what is visible
//! and what in that is secret. [`Policy::judge`] then decides each request against that survey.

mod action;
mod argv;
mod environment;
mod git;
mod git_config;
mod guards;
mod mounts;
mod named_paths;
mod network;
mod operator;
mod programs;
mod refusals;
mod route;
mod scan;
mod secret_paths;
mod tool;
mod tool_call;
mod verdict;
mod view;
mod workspace;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::guards::Guards;
pub use self::mounts::{OUTPUTS, SHIMS};
pub use self::network::trust;
pub use self::operator::{Machine, Notifier};
use self::programs::{Declared, Resolver, SearchPath};
use self::route::Route;
use self::secret_paths::SecretPaths;
pub use self::verdict::{Call, Launch, Request, Verdict, Write};
use self::view::View;
use self::workspace::Workspace;
pub use self::workspace::all_outputs;
use crate::failure::{Failure, Result};
use crate::places::Places;
use crate::registry::{Name, Registry};
use crate::sandbox::Mount;

pub struct Policy {
    pub registry: Registry,
    workspace: Workspace,
    search: SearchPath,
    view: View,
    secrets: SecretPaths,
    guards: Guards,
    shell: Arc<Declared>,
    /// A tool that cannot be resolved fails only the calls that need it.
    tools: BTreeMap<Name, Result<tool::Resolved>>,
    git_config: (Vec<u8>, Vec<Mount>),
    bash: PathBuf,
    wardsh: PathBuf,
    state: PathBuf,
}

/// What the caller chose, beside the registry's contents.
pub struct Choices<'a> {
    pub registry_file: Option<&'a Path>,
    pub workspace: Option<&'a Path>,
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

        let sources = registry
            .credentials
            .values()
            .flat_map(|credential| tool::source_files(credential.as_ref(), &workspace));
        let secrets = SecretPaths::new(
            &registry.paths,
            sources.chain([Route::of(&places.state)]).collect(),
            &workspace,
        );
        if secrets.covers(&workspace.root, true, &workspace.root) {
            return Err(workspace.unfit("it is a secret path"));
        }
        view.settle(&secrets);

        let mut own = vec![Route::of(&places.wardsh)];
        own.extend(choices.registry_file.map(given));
        for folder in
            places.config.iter().filter(|folder| workspace.is_writable(&Route::of(folder).end))
        {
            // Were it missing, the agent could put the next call's registry there.
            crate::places::private_folder(folder)?;
            own.push(Route::of(folder));
        }
        let guards = Guards::find(&workspace, &view, &secrets, &own)?;
        let git_config =
            git_config::write(&workspace, &guards.hidden.keys().cloned().collect::<Vec<_>>());
        let (wardsh, state) = (places.wardsh.clone(), places.state.clone());
        let policy = Self {
            registry,
            workspace,
            search,
            view,
            secrets,
            guards,
            shell,
            tools,
            git_config,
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

    /// The hidden dotenv files. Their values can come back through git's history and through logs.
    pub fn dotenv_files(&self) -> impl Iterator<Item = &PathBuf> {
        let is_dotenv = |file: &&PathBuf| {
            file.file_name()
                .is_some_and(|name| name.to_string_lossy().split('.').any(|part| part == "env"))
        };
        self.guards.hidden.keys().filter(is_dotenv).chain(&self.guards.behind_links)
    }

    /// Undoes what a call did to git that no mount can prevent, and says so.
    pub fn mend_git(&self) -> Option<String> {
        let mended: Vec<_> = self
            .guards
            .git_folders
            .iter()
            .filter(|folder| git::remove_redirection(folder))
            .collect();
        mended.first().map(|folder| {
            format!(
                "removed {}/commondir: git's configuration and hooks cannot be redirected",
                folder.display()
            )
        })
    }

    /// Why git may have failed, and the fix, if a hidden file is one that it tracks.
    pub fn git_advice(&self) -> Option<String> {
        let file = self
            .guards
            .hidden
            .keys()
            .find(|file| self.workspace.is_writable(file) && git::is_compared(file))?;
        let name = file.strip_prefix(&self.workspace.root).unwrap_or(file).display();
        Some(format!(
            "git tracks {name}, which is secret and hidden, so git cannot compare or add it. To have git pass over it, run \
             this in the shell: git update-index --skip-worktree {name}"
        ))
    }
}
