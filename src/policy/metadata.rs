//! Recognises the addresses at which clouds hand out a machine's credentials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::registry::Host;

const NAMES: [&str; 3] =
    ["metadata.google.internal", "metadata.goog", "instance-data.ec2.internal"];
/// Those outside the link-local range: Alibaba, Azure's host agent, Oracle.
const V4: [Ipv4Addr; 3] = [
    Ipv4Addr::new(100, 100, 100, 200),
    Ipv4Addr::new(168, 63, 129, 16),
    Ipv4Addr::new(192, 0, 0, 192),
];
/// AWS's instance and pod services, and Google's.
const V6: [Ipv6Addr; 3] = [
    Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254),
    Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23),
    Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254),
];

pub fn is_metadata(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_link_local() || V4.contains(&v4),
        IpAddr::V6(v6) => v6.is_unicast_link_local() || V6.contains(&v6),
    }
}

/// Clouds have their name servers at such addresses too.
pub fn is_metadata_service(address: SocketAddr) -> bool {
    is_metadata(address.ip()) && address.port() != 53
}

/// Whether `host` is one by any spelling, or a wildcard that stands for one.
pub fn is_metadata_host(host: &Host) -> bool {
    let name = if host.name.contains(':') { format!("[{}]", host.name) } else { host.name.clone() };
    let is_short_name = ["metadata", "instance-data"].contains(&&*name);
    is_short_name
        || NAMES.iter().any(|known| host.covers(known))
        || named_in(&format!("http://{name}/"), false).is_some()
}

/// The metadata host that `argument` points at, as a URL or, with `bare`, also as `host[:port]`.
/// A sentence that only mentions one points at nothing.
pub fn named_in(argument: &str, bare: bool) -> Option<&str> {
    if argument.contains(char::is_whitespace) {
        return None;
    }
    let rest = match argument.split_once("://") {
        Some((_, rest)) => rest,
        None if bare && argument.starts_with('-') => argument.split_once('=')?.1,
        None if bare => argument,
        None => return None,
    };
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let host = match authority.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next()?,
        None if authority.parse::<Ipv6Addr>().is_ok() => authority,
        None => authority.split(':').next()?.trim_end_matches('.'),
    };
    // On its own, a plain number is far more often an id than an address.
    let numeric =
        || legacy_v4(host).filter(|_| argument != host || host.contains('.')).map(IpAddr::V4);
    let by_address = host.parse().ok().or_else(numeric).is_some_and(is_metadata);
    (by_address || NAMES.iter().any(|name| name.eq_ignore_ascii_case(host))).then_some(host)
}

/// The forms that `inet_aton` takes: one to four numbers, in decimal, octal or hex.
fn legacy_v4(host: &str) -> Option<Ipv4Addr> {
    let number = |part: &str| match part.strip_prefix("0x").or(part.strip_prefix("0X")) {
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => u32::from_str_radix(part, if part.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let numbers: Vec<u32> = host.split('.').map(number).collect::<Option<_>>()?;
    let (last, leading) = numbers.split_last().filter(|(_, leading)| leading.len() < 4)?;
    Some(Ipv4Addr::from(
        leading.iter().zip([24, 16, 8]).fold(*last, |sum, (n, shift)| sum | n << shift),
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_name_server_of_a_metadata_address_is_no_metadata_service() {
        for (address, expected) in [
            ("169.254.169.254:80", true),
            ("[::ffff:169.254.170.2]:443", true),
            ("[fd00:ec2::254]:80", true),
            ("169.254.169.253:53", false),
            ("10.0.0.1:80", false),
        ] {
            assert_eq!(super::is_metadata_service(address.parse().unwrap()), expected, "{address}");
        }
    }

    use super::named_in;

    #[test]
    fn every_spelling_of_a_metadata_address_is_recognised() {
        for argument in [
            "169.254.169.254",
            "169.254.170.2:80/v2",
            "http://169.254.169.254/latest",
            "--url=http://user@METADATA.google.internal./x",
            "--host=100.100.100.200",
            "http://2852039166/",
            "http://0xa9fea9fe/",
            "http://0251.0376.0251.0376/",
            "http://169.254.43518/",
            "http://[fd00:ec2::254]/",
            "http://[::ffff:169.254.169.254]/",
        ] {
            assert!(named_in(argument, true).is_some(), "{argument}");
        }
    }

    #[test]
    fn a_mention_is_left_alone() {
        for argument in [
            "block http://169.254.169.254 too",
            "https://example.com/169.254.169.254",
            "2852039166",
            "",
        ] {
            assert_eq!(named_in(argument, true), None, "{argument}");
        }
        assert_eq!(named_in("169.254.169.254", false), None);
    }
}
