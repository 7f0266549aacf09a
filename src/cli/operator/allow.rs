//! `wardsh allow`: adds a host to the shell's, in the registry.

use serde_json::Value;

use super::person::Person;
use super::registry_file::{RegistryFile, add_to_list};
use crate::audit::Event;
use crate::cli::options::Options;
use crate::config_file;
use crate::dirs::Dirs;
use crate::failure::{Cannot, Failure, Result};
use crate::policy::metadata::is_metadata_host;
use crate::registry::{Host, Network};

pub const EXAMPLES: &str = "Examples:
  wardsh allow api.example.com
  wardsh allow 127.0.0.1:5432
  wardsh allow mirror.example.com --downloads";

#[derive(clap::Args)]
pub struct Args {
    /// A name or an address. Its port is 443 unless you give one, such as :80 for http://
    host: Host,
    /// Only for GET and HEAD, as for a registry of packages
    #[arg(long)]
    downloads: bool,
}

/// Returns the text to print.
pub fn run(Args { host, downloads }: &Args, options: &Options) -> Result<String> {
    if is_metadata_host(host) {
        return Err(Failure::refused(format_args!(
            "{host} is a cloud's metadata address, which hands out this machine's credentials"
        )));
    }
    let dirs = Dirs::find()?;
    let file = RegistryFile::open(options, &dirs)?;
    let shell = &file.registry.shell;
    let is_among = |hosts: &[Host]| hosts.iter().any(|listed| listed.stands_for(host));
    if shell.network == Network::Any
        || is_among(shell.network.hosts())
        || *downloads && is_among(&shell.downloads)
    {
        return Ok(format!("The shell may reach {host} already.\n"));
    }

    let key = if *downloads { "downloads" } else { "network" };
    let mut keys = file.keys.clone();
    if keys["shell"][key] == "none" {
        keys["shell"][key] = Value::Null;
    }
    add_to_list(&mut keys["shell"][key], &host.to_string());
    let (text, registry) = file.text_with(&keys)?;
    let path = file.path.display();
    config_file::replace(&file.path, &text).cannot(format_args!("write {path}"))?;
    let change = format!("{host} to the shell's `{key}` in {path}");
    Person::new(&dirs, &registry).record(Event::Registry, "changed", format!("added {change}"))?;
    let port = host.port;
    Ok(format!("Added {change}, for port {port}. It holds from the agent's next call on.\n"))
}
