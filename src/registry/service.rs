//! A service: a credential that any program in the shell may use, through the gateway.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::action::Effect;
use super::hosts::Host;
use super::values::{Location, Name, OneOrList, Variable};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// The name of its credential. If that is a key of a dotenv file, the file's twin has the placeholder.
    #[schemars(with = "Name")]
    pub credential: Spanned<Name>,
    /// The hosts at which the placeholder is swapped for the credential.
    #[schemars(with = "Vec<String>")]
    pub network: Vec<Host>,
    /// The shell's variables that have the placeholder.
    #[serde(default)]
    pub env: OneOrList<Variable>,
    /// With "write", changes pass too, with no `--confirm`.
    #[serde(default)]
    pub effect: Effect,
    /// The folders in whose workspaces it may be used. By default all.
    pub workspaces: Option<Vec<Location>>,
    /// The headers in which the placeholder is swapped. By default `Authorization`.
    #[serde(default)]
    pub header: OneOrList<Name>,
    /// A parameter of the URL in which it is swapped too.
    pub query: Option<String>,
    /// The start of the paths in which it is swapped too, such as `/bot{value}/`.
    pub path: Option<String>,
    /// The paths that a read may POST to, beside those of `git fetch` and `npm audit`.
    #[serde(default)]
    pub read_posts: Vec<String>,
    /// The paths that take GraphQL, to which a read may POST queries.
    #[serde(default)]
    pub graphql: Vec<String>,
    /// The authority of its hosts' certificates, in place of the system's.
    pub ca_file: Option<Location>,
}
