//! Finds the OAuth login of which a harness gets a twin.

use super::table;
use crate::credential::oauth;
use crate::host::disk;
use crate::policy::{Machine, OAuthLogin};
use crate::registry::{Host, Registry};

/// `None` if the user has not signed in that way, or has made the file readable to the harness.
pub fn find(registry: &Registry, machine: &Machine, harness: &str) -> Option<OAuthLogin> {
    let [file, tokens, endpoint] = table::values(harness, "oauth").try_into().ok()?;
    let file = table::in_home(&machine.home, &table::moved(machine, harness, file));
    // The agent could have made the file itself a link to any other secret.
    let file = disk::resolve(file.parent()?).target.join(file.file_name()?);
    file.symlink_metadata().ok().filter(|found| found.is_file() && found.len() > 0)?;
    let (host, path) = endpoint.split_at(endpoint.find('/')?);
    let login = OAuthLogin {
        file,
        tokens: tokens.trim_end_matches('/').to_owned(),
        endpoint: (host.parse().ok()?, path.to_owned()),
    };
    let readable = registry.harnesses.get(harness).into_iter().flat_map(|it| &it.readable);
    let is_readable =
        readable.filter_map(|path| machine.resolve(path)).any(|path| path.target == login.file);
    (!is_readable && oauth::may_have_tokens(&login)).then_some(login)
}

/// The maker's hosts that take the login.
pub fn hosts(harness: &str, login: &OAuthLogin) -> Vec<Host> {
    let listed = table::values(harness, "oauth_hosts").into_iter().flat_map(str::parse);
    listed.chain([login.endpoint.0.clone()]).collect()
}
