//! Opens the ledger that the registry names, for one of the operator's commands.

use super::person::Person;
use crate::cli::options::Options;
use crate::cli::{call, startup};
use crate::credential::{Unavailable, Vault};
use crate::dirs::Dirs;
use crate::failure::Result;
use crate::host;
use crate::ledger::{Ledger, Server};

pub fn with_ledger<T>(
    options: &Options,
    work: impl AsyncFnOnce(Ledger, Person) -> Result<T>,
) -> Result<T> {
    // A server's URL passes through this process.
    startup::protect_memory()?;
    let dirs = Dirs::find()?;
    let registry = options.load_registry()?;
    let machine = host::for_operator(Some(&registry), &dirs, options.workspace())?;
    let server = Server::of(&registry, &machine)?;
    call::block_on(async {
        let url = match &server {
            Some(server) => {
                Some(Vault::default().value(&server.url).await.map_err(Unavailable::for_agent)?)
            }
            None => None,
        };
        let ledger = Ledger::open(&dirs.state, server.zip(url)).await?;
        work(ledger, Person::new(&dirs, &registry)).await
    })
}
