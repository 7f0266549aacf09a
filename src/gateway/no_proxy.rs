//! Which hosts `NO_PROXY` exempts from the operator's proxy, in the spellings of curl and Go.

use std::net::Ipv4Addr;

use crate::registry::Host;

pub fn exempts(host: &Host) -> bool {
    let mut lists = ["NO_PROXY", "no_proxy"].into_iter().flat_map(std::env::var);
    lists.find(|list| !list.is_empty()).is_some_and(|list| lists_host(&list, host))
}

fn lists_host(list: &str, host: &Host) -> bool {
    list.to_ascii_lowercase().split([',', ' ', '\t', '\n']).any(|entry| covers(entry, host))
}

/// Entries for IPv6 can be ignored: the only such host is loopback, which never uses the proxy.
fn covers(entry: &str, host: &Host) -> bool {
    let name = match entry.rsplit_once(':') {
        Some((name, port)) if port.parse() == Ok(host.port) => name,
        Some(_) => return false,
        None => entry,
    };
    let name = name.trim_end_matches('.');
    if name == "*" {
        return true;
    }
    if let Ok(address) = host.name.parse() {
        return name == host.name || is_in_network(address, name).unwrap_or(false);
    }
    let is_below = |domain| host.name.strip_suffix(domain).is_some_and(|sub| sub.ends_with('.'));
    match name.strip_prefix("*.") {
        Some(domain) => is_below(domain),
        None => {
            let domain = name.trim_start_matches('.');
            host.name == domain || is_below(domain)
        }
    }
}

/// `None` if `network` is not in CIDR notation.
fn is_in_network(address: Ipv4Addr, network: &str) -> Option<bool> {
    let (base, bits) = network.split_once('/')?;
    let base: Ipv4Addr = base.parse().ok()?;
    Some((address.to_bits() ^ base.to_bits()).leading_zeros() >= bits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_its_domain_its_port_or_its_network() {
        for (list, name, is_exempt) in [
            ("other, *.Example.com", "a.b.example.com", true),
            ("*.example.com", "example.com", false),
            ("*.example.com", "badexample.com", false),
            ("other .example.com.", "example.com", true),
            ("example.com:443", "api.example.com", true),
            ("*.example.com:8443", "api.example.com", false),
            (",,", "example.com", false),
            ("*", "192.0.2.7", true),
            ("192.0.2.7:443", "192.0.2.7", true),
            ("2.7", "192.0.2.7", false),
            ("192.0.2.0/29", "192.0.2.7", true),
            ("192.0.2.0/30", "192.0.2.7", false),
        ] {
            let host = Host { name: name.into(), port: 443 };
            assert_eq!(lists_host(list, &host), is_exempt, "{list} {name}");
        }
    }
}
