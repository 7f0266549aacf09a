//! Gives a sandbox a loopback of its own, on the machine's.
//!
//! Whatever loopback address a server asks for, it is bound to one that only this sandbox uses, and
//! the sandbox connects only there. So it reaches no one else's server, and takes no one else's port
//! on `localhost`.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use rustix::fs;
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use serde::{Deserialize, Serialize};

use crate::sandbox::sys;
use crate::sandbox::tracee::Tracee;

pub const LOOPBACK_INTERFACE: i32 = 1;
/// After this many, the names of the earlier ones are forgotten.
const MAX_NAMED: usize = 65536;

/// Three addresses in a row. A server may listen on one port for both families, so each has its own,
/// and the third stays unused.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Loopback(u32);

/// The address that each socket was asked to take, by its inode.
#[derive(Default)]
pub struct AskedNames(Mutex<HashMap<u64, SocketAddr>>);

impl Loopback {
    /// Somewhere in 127.64.0.0/10. The gateway has the upper half of the range.
    pub fn random() -> Result<Self> {
        let mut bytes = [0; 4];
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
        Ok(Self(0x7f40_0000 | u32::from_ne_bytes(bytes) & 0x003f_fffc))
    }

    /// A new socket, bound to the sandbox's own address in the place of `asked`.
    pub fn bind(self, asked: SocketAddr) -> Result<OwnedFd> {
        if !is_local(asked) {
            return Err(Errno::ADDRNOTAVAIL);
        }
        bound_to(in_family_of(asked, self.address(asked.is_ipv6()), asked.port()))
    }

    /// Where the sandbox's own server for `asked` listens, if it has one.
    pub fn server(self, asked: SocketAddr) -> Option<SocketAddr> {
        let probe = |ip: Ipv4Addr| bound_to((ip, asked.port()).into()).map(drop);
        let wants_v6 = asked.ip().to_canonical().is_ipv6();
        let mut own = [wants_v6, !wants_v6].map(|is_v6| self.address(is_v6)).into_iter();
        let ip = own.find(|&ip| is_local(asked) && probe(ip) == Err(Errno::ADDRINUSE))?;
        // Someone else's server that listens on every address takes the unused one too.
        probe(Ipv4Addr::from_bits(self.0 + 2))
            .is_ok()
            .then(|| in_family_of(asked, ip, asked.port()))
    }

    fn address(self, is_v6: bool) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.0 + u32::from(is_v6))
    }
}

impl AskedNames {
    pub fn note(&self, socket: &OwnedFd, mut asked: SocketAddr) -> Result<()> {
        asked.set_port(SocketAddr::try_from(net::getsockname(socket)?)?.port());
        let mut names = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if names.len() == MAX_NAMED {
            names.clear();
        }
        names.insert(fs::fstat(socket)?.st_ino, asked);
        Ok(())
    }

    /// That of the socket which the call acts on.
    pub fn of(&self, tracee: &Tracee) -> Option<SocketAddr> {
        let socket =
            fs::stat(tracee.proc_path(format_args!("fd/{}", tracee.socket_number()))).ok()?;
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&socket.st_ino).copied()
    }
}

pub fn is_local(address: SocketAddr) -> bool {
    let ip = address.ip().to_canonical();
    ip.is_loopback() || ip.is_unspecified()
}

fn in_family_of(other: SocketAddr, ip: Ipv4Addr, port: u16) -> SocketAddr {
    let ip: IpAddr = if other.is_ipv6() { ip.to_ipv6_mapped().into() } else { ip.into() };
    SocketAddr::new(ip, port)
}

/// It fails only if a server listens there. The options of the process's own socket are lost, and
/// servers commonly set these.
fn bound_to(address: SocketAddr) -> Result<OwnedFd> {
    let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let socket = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    sys::net::bind_to_interface(socket.as_fd(), LOOPBACK_INTERFACE)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    sockopt::set_tcp_nodelay(&socket, true)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    net::bind(&socket, &address)?;
    Ok(socket)
}
