//! The hosts that one sandbox may reach, and the made-up addresses that stand for their names.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::registry::Host;

/// The made-up addresses count up from this one. It is also given to the sandbox's loopback, so
/// that resolvers see that IPv4 is configured.
pub const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 128, 0, 1);
/// A wildcard covers endless names, and each takes memory.
const MAX_NAMES: usize = 10_000;

pub struct Hosts {
    declared: Vec<Host>,
    /// Those of them that get only GET and HEAD.
    downloads: Vec<Host>,
    /// The names that have been looked up, in the order of their made-up addresses.
    names: Mutex<Vec<String>>,
}

/// A host that may be reached. Only `Hosts` can make one.
#[derive(Clone)]
pub struct Target {
    host: Host,
    is_by_wildcard: bool,
    is_for_downloads: bool,
}

impl Target {
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Whether only a wildcard covers it, so that the operator has never seen its name.
    pub fn is_by_wildcard(&self) -> bool {
        self.is_by_wildcard
    }

    pub fn is_for_downloads(&self) -> bool {
        self.is_for_downloads
    }
}

impl Hosts {
    pub fn new(declared: Vec<Host>, downloads: Vec<Host>) -> Self {
        Self { declared, downloads, names: Mutex::default() }
    }

    pub fn declared(&self) -> &[Host] {
        &self.declared
    }

    /// Whether `name` is declared, with any port.
    pub fn covers(&self, name: &str) -> bool {
        self.declared.iter().any(|host| host.covers(name))
    }

    /// The made-up address for `name`. `None` if there are none left.
    pub fn address_for(&self, name: &str) -> Option<Ipv4Addr> {
        let mut names = self.names();
        let index = match names.iter().position(|known| known == name) {
            Some(index) => index,
            None if names.len() < MAX_NAMES => {
                names.push(name.to_owned());
                names.len() - 1
            }
            None => return None,
        };
        Some(Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + index as u32))
    }

    /// The host that a program means when it connects to `address`, declared or not.
    pub fn host_at(&self, address: SocketAddr) -> Host {
        let ip = address.ip().to_canonical();
        Host { name: self.name_for(ip).unwrap_or_else(|| ip.to_string()), port: address.port() }
    }

    /// Where a connection to `address` may go. `None` if that host is not declared.
    pub fn target(&self, address: SocketAddr) -> Option<Target> {
        let mut host = self.host_at(address);
        // A sandbox resolves `localhost` by itself, and some programs do so for the names below it.
        if !self.declared.contains(&host) && matches!(&*host.name, "127.0.0.1" | "::1") {
            let is_below = |it: &&Host| {
                it.port == host.port && it.name.ends_with(".localhost") && !it.name.starts_with('*')
            };
            let below = self.declared.iter().find(is_below);
            host.name = "localhost".to_owned();
            if !self.declared.contains(&host) {
                host = below.cloned().unwrap_or(host);
            }
        }
        if self.declared.contains(&host) {
            let is_for_downloads = self.downloads.contains(&host);
            return Some(Target { host, is_by_wildcard: false, is_for_downloads });
        }
        // A wildcard covers names, and never an address that happens to end like its domain.
        let covers = |declared: &Host| declared.stands_for(&host);
        if host.address().is_none() && self.declared.iter().any(covers) {
            let mut open = self.declared.iter().filter(|entry| !self.downloads.contains(entry));
            let is_for_downloads = !open.any(covers);
            return Some(Target { host, is_by_wildcard: true, is_for_downloads });
        }
        None
    }

    fn name_for(&self, ip: IpAddr) -> Option<String> {
        let IpAddr::V4(ip) = ip else { return None };
        let index = ip.to_bits().checked_sub(FIRST_ADDRESS.to_bits())?;
        self.names().get(index as usize).cloned()
    }

    fn names(&self) -> MutexGuard<'_, Vec<String>> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_decides_before_a_wildcard_whether_a_host_is_only_for_downloads() {
        let list = |names: &str| names.split(' ').map(|name| name.parse().unwrap()).collect();
        let downloads = "a.open.test *.files.test *.deep.open.test";
        let hosts =
            Hosts::new(list(&format!("*.open.test a.files.test {downloads}")), list(downloads));
        for (name, expected) in [
            ("a.open.test", true),
            ("b.open.test", false),
            ("a.files.test", false),
            ("b.files.test", true),
            ("a.deep.open.test", false),
        ] {
            let target = hosts.target((hosts.address_for(name).unwrap(), 443).into()).unwrap();
            assert_eq!(target.is_for_downloads(), expected, "{name}");
        }
    }

    #[test]
    fn an_address_leads_only_to_a_declared_name_and_port() {
        let declared = [("api.test", 443), ("*.cdn.test", 443), ("localhost", 8080), ("*.7", 443)];
        let hosts = Hosts::new(
            declared.map(|(name, port)| Host { name: name.into(), port }).into(),
            Vec::new(),
        );
        let made_up = |name| hosts.address_for(name).unwrap();
        for (ip, port, expected) in [
            (made_up("api.test"), 443, Some(("api.test", false))),
            (made_up("api.test"), 8080, None),
            (made_up("a.cdn.test"), 443, Some(("a.cdn.test", true))),
            (made_up("cdn.test"), 443, None),
            (Ipv4Addr::LOCALHOST, 8080, Some(("localhost", false))),
            (Ipv4Addr::LOCALHOST, 443, None),
            (Ipv4Addr::new(192, 0, 2, 7), 443, None),
            (Ipv4Addr::new(127, 128, 9, 9), 443, None),
        ] {
            let target = hosts.target((ip, port).into());
            let found = target.as_ref().map(|target| (&*target.host.name, target.is_by_wildcard));
            assert_eq!(found, expected, "{ip}:{port}");
        }
    }
}
