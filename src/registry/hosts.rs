//! A sandbox's `network`: none, any, or a list of hosts.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use super::values::OneOrList;

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "OneOrList<String>")]
#[schemars(with = "OneOrList<String>", extend("pattern" = "^(none|any)$", "examples" = ["none", "any", ["api.example.com"]]))]
pub enum Network {
    #[default]
    None,
    Any,
    Hosts(Vec<Host>),
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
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
                let hosts: Result<_, _> = hosts.iter().map(|text| text.parse()).collect();
                hosts.map(Self::Hosts)
            }
        }
    }
}

impl Network {
    pub fn hosts(&self) -> &[Host] {
        if let Self::Hosts(hosts) = self { hosts } else { &[] }
    }
}

impl FromStr for Host {
    type Err = String;

    /// The port is 443 unless one is given.
    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || {
            format!(
                "{text:?} is no host: write it as api.example.com, *.example.com, \
                 db.internal:5432 or 127.0.0.1:8080, in ASCII"
            )
        };
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if !text.ends_with(']') => {
                (name, port.parse::<NonZeroU16>().map_err(|_| invalid())?.get())
            }
            _ => (text, 443),
        };
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        if name == "[::1]" {
            return Ok(Self { name: "::1".into(), port });
        }
        let domain = name.strip_prefix("*.").unwrap_or(&name);
        if !domain.split('.').all(is_label) {
            return Err(invalid());
        }
        Ok(Self { name, port })
    }
}

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

fn is_label(label: &str) -> bool {
    (1..64).contains(&label.len())
        && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

impl Host {
    /// `None` if it has a name, and not an address.
    pub fn address(&self) -> Option<IpAddr> {
        self.name.parse().ok()
    }

    /// Whether it is an address by which a program means its own machine.
    pub fn is_loopback(&self) -> bool {
        self.address().is_some_and(|address| address.is_loopback() || address.is_unspecified())
    }

    /// Whether `name`, in lower case, is this host or one that its wildcard stands for.
    pub fn covers(&self, name: &str) -> bool {
        match self.name.strip_prefix('*') {
            Some(domain) => name.ends_with(domain) && name.len() > domain.len(),
            None => self.name == name,
        }
    }

    /// Like `covers`, with the port.
    pub fn stands_for(&self, other: &Self) -> bool {
        self.port == other.port && self.covers(&other.name)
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
            write!(f, "[{}]", self.name)?;
        } else {
            f.write_str(&self.name)?;
        }
        if self.port != 443 {
            write!(f, ":{}", self.port)?;
        }
        Ok(())
    }
}
