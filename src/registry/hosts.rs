//! A sandbox's `network`: none, any, or a list of hosts.

use std::fmt;
use std::net::IpAddr;

use super::OneOrList;

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "OneOrList<String>")]
#[schemars(with = "OneOrList<String>", extend("pattern" = "^(none|any)$", "examples" = ["none", "any", ["api.example.com"]]))]
pub enum Network {
    #[default]
    None,
    Any,
    Hosts(Vec<Host>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// In lower case: a name, an address, or `*.` and a domain.
    pub name: String,
    pub port: u16,
}

impl TryFrom<OneOrList<String>> for Network {
    type Error = String;
    fn try_from(value: OneOrList<String>) -> Result<Self, String> {
        match value {
            OneOrList::One(word) if word == "none" => Ok(Self::None),
            OneOrList::One(word) if word == "any" => Ok(Self::Any),
            OneOrList::One(_) => {
                Err("write network = \"none\", \"any\" or a list such as [\"api.example.com\"]"
                    .into())
            }
            OneOrList::List(hosts) if hosts.is_empty() => Ok(Self::None),
            OneOrList::List(hosts) => {
                let fix = "write it as api.example.com, *.example.com, db.internal:5432 or 127.0.0.1:8080, in ASCII";
                hosts
                    .iter()
                    .map(|text| {
                        Host::parse(text).ok_or_else(|| format!("{text:?} is no host: {fix}"))
                    })
                    .collect::<Result<_, _>>()
                    .map(Self::Hosts)
            }
        }
    }
}

impl Network {
    pub fn hosts(&self) -> &[Host] {
        if let Self::Hosts(hosts) = self { hosts } else { &[] }
    }
}

impl Host {
    fn parse(text: &str) -> Option<Self> {
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, port.parse().ok().filter(|&port| port != 0)?),
            None => (text, 443),
        };
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        let is_label = |label: &str| {
            (1..64).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match &*name {
            "[::1]" => Some(Self { name: "::1".into(), port }),
            _ => name
                .strip_prefix("*.")
                .unwrap_or(&name)
                .split('.')
                .all(is_label)
                .then_some(Self { name, port }),
        }
    }

    pub fn address(&self) -> Option<IpAddr> {
        self.name.parse().ok()
    }

    /// Whether `name`, in lower case, is this host or one that its wildcard stands for.
    pub fn covers(&self, name: &str) -> bool {
        self.name
            .strip_prefix('*')
            .map_or(self.name == name, |domain| name.ends_with(domain) && name.len() > domain.len())
    }

    /// Fills in `{host}`, `{hostname}` and `{port}`.
    pub fn fill(&self, template: &str) -> String {
        template
            .replace("{host}", &self.to_string())
            .replace("{hostname}", &self.name)
            .replace("{port}", &self.port.to_string())
    }
}

/// As in an HTTPS URL.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.contains(':') {
            write!(f, "[{}]", self.name)
        } else {
            f.write_str(&self.name)
        }?;
        if self.port == 443 { Ok(()) } else { write!(f, ":{}", self.port) }
    }
}
