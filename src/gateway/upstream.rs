//! Connects to a declared host from outside the sandbox, directly or through the operator's proxy.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::error::Error;
use super::hosts::Target;
use super::no_proxy;
use crate::policy::metadata::is_metadata;
use crate::registry::Host;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PROXY_REPLY: usize = 16 << 10;

pub struct Server {
    pub stream: TcpStream,
    /// Whether the bytes stay on this machine.
    pub is_local: bool,
}

pub async fn connect(target: &Target) -> Result<Server, Error> {
    let host = target.host();
    // A failed look-up is no error yet, since the operator's proxy may know the name.
    let addresses = resolve(host).await;
    for address in addresses.iter().flatten() {
        if let Err(kind) = check_address(address.ip(), target.is_by_wildcard()) {
            return Err(Error::Refused(format!("the host {host} leads to {kind}")));
        }
    }
    let is_local = addresses.as_ref().is_ok_and(|all| all.iter().all(|one| one.ip().is_loopback()));
    let proxy = if is_local { None } else { proxy_for(host) };
    let connecting = async {
        match proxy {
            Some(proxy) => tunnel(&proxy, host).await,
            // These are the very addresses that were checked. A second look-up could give others.
            None => TcpStream::connect(&addresses?[..]).await,
        }
    };
    let stream = match tokio::time::timeout(TIMEOUT, connecting).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(cause)) => return Err(Error::Failed(format!("cannot reach {host}: {cause}"))),
        Err(timeout) => return Err(Error::Failed(format!("cannot reach {host}: {timeout}"))),
    };
    let _ = stream.set_nodelay(true);
    Ok(Server { stream, is_local })
}

async fn resolve(host: &Host) -> io::Result<Vec<SocketAddr>> {
    if let Some(address) = host.address() {
        return Ok(vec![SocketAddr::new(address, host.port)]);
    }
    // RFC 6761 reserves these two endings, which not every resolver knows.
    if host.name.ends_with(".localhost") {
        return Ok(vec![SocketAddr::new(Ipv4Addr::LOCALHOST.into(), host.port)]);
    }
    if host.name.ends_with(".invalid") {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(tokio::net::lookup_host((host.name.as_str(), host.port)).await?.collect())
}

/// An error says what kind of address it is, and completes "the host leads to …".
fn check_address(address: IpAddr, is_by_wildcard: bool) -> Result<(), &'static str> {
    let address = without_nat64(address.to_canonical());
    if is_metadata(address) {
        return Err("a link-local or metadata address, which is never allowed");
    }
    // Whoever controls a name under a wildcard chooses its address.
    if is_by_wildcard && !is_public(address) {
        return Err(
            "a private address, which a wildcard does not cover. The operator can declare \
                    it by name",
        );
    }
    Ok(())
}

/// A NAT64 address leads to the IPv4 address in its last bits.
fn without_nat64(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if v6.segments()[..2] == [0x64, 0xff9b] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        _ => address,
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => match v4.octets() {
            // This network, loopback, multicast and the reserved block above it.
            [0 | 127 | 224.., ..] => false,
            // Carrier-grade NAT, benchmarking, and the IETF's own protocols.
            [100, 64..128, ..] | [198, 18 | 19, ..] | [192, 0, 0, _] => false,
            _ => !v4.is_private(),
        },
        // Global unicast is 2000::/3.
        IpAddr::V6(v6) => v6.segments()[0] & 0xe000 == 0x2000,
    }
}

/// The proxy that wardsh's own environment names for `host`.
fn proxy_for(host: &Host) -> Option<Intercept> {
    if no_proxy::exempts(host) {
        return None;
    }
    let scheme = if host.port == 80 { "http" } else { "https" };
    Matcher::from_env().intercept(&format!("{scheme}://{host}").parse().ok()?)
}

/// Connects to `host` through `proxy`, with HTTP's CONNECT.
async fn tunnel(proxy: &Intercept, host: &Host) -> io::Result<TcpStream> {
    let url = proxy.uri();
    let (Some("http"), Some(proxy_host)) = (url.scheme_str(), url.host()) else {
        return Err(io::Error::other("the proxy's URL must start with http://"));
    };
    let proxy_address = (proxy_host.trim_matches(['[', ']']), url.port_u16().unwrap_or(80));
    let mut stream = TcpStream::connect(proxy_address).await?;

    let authority = format!("{}:{}", host.name, host.port);
    let mut request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n");
    if let Some(login) = proxy.basic_auth().and_then(|value| value.to_str().ok()) {
        request += &format!("Proxy-Authorization: {login}\r\n");
    }
    request += "\r\n";
    stream.write_all(request.as_bytes()).await?;

    // Read a byte at a time, since what follows the proxy's reply comes from the host.
    let mut reply = Vec::new();
    while !reply.ends_with(b"\r\n\r\n") && reply.len() < MAX_PROXY_REPLY {
        reply.push(stream.read_u8().await?);
    }
    // The status code follows `HTTP/1.1 `.
    let status = reply.get(9..12).filter(|_| reply.len() < MAX_PROXY_REPLY).unwrap_or(b"nonsense");
    if !status.starts_with(b"2") {
        return Err(io::Error::other(format!("the proxy answered {}", status.escape_ascii())));
    }
    Ok(stream)
}

#[cfg(test)]
mod tests {
    #[test]
    fn metadata_is_always_refused_and_private_addresses_behind_a_wildcard() {
        let never = [
            "169.254.169.254",
            "169.254.0.1",
            "::ffff:169.254.169.254",
            "64:ff9b::a9fe:a9fe",
            "fe80::1",
            "fd00:ec2::254",
            "100.100.100.200",
        ];
        let by_name = [
            "10.1.2.3",
            "172.16.0.1",
            "192.168.1.1",
            "127.0.0.1",
            "0.0.0.0",
            "100.64.0.1",
            "::1",
            "fd12::1",
            "::ffff:10.0.0.1",
        ];
        for (addresses, verdicts) in [
            (&never[..], [false, false]),
            (&by_name, [true, false]),
            (&["203.0.113.7", "2001:db8::1"], [true, true]),
        ] {
            for address in addresses {
                assert_eq!(
                    [false, true].map(|wildcard| super::check_address(
                        address.parse().unwrap(),
                        wildcard
                    )
                    .is_ok()),
                    verdicts,
                    "{address}"
                );
            }
        }
    }
}
