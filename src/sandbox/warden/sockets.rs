//! Makes and connects the sandbox's sockets, which are on the host's network.
//!
//! A connection is made on a new socket, which then takes the place of the process's own.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::libc;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use serde::{Deserialize, Serialize};

use super::process::Reply;
use super::view::{self, Last, Place, View};
use crate::sandbox::call::{Answer, Call};
use crate::sandbox::descriptors::path_of;
use crate::sandbox::{SOCKET, sys};

/// That interface's number.
const LOOPBACK: i32 = 1;
const NO_SERVERS: &str = "without user namespaces a server would listen on the machine's own loopback, beside its other \
    services. The operator can allow the namespaces, or put `accept = [\"shared-loopback\"]` under [sandbox]";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reach {
    pub any: bool,
    pub gateway: bool,
    pub loopback: bool,
}

impl Reach {
    /// For `socket` and `socketpair`, whose arguments are numbers and so cannot change.
    pub fn make(self, call: &Call, is_pair: bool) -> Result<Reply> {
        let [family, flags, protocol, ..] = call.raw.data.args.map(|argument| argument as i32);
        let is_tcp = flags & 0xf == libc::SOCK_STREAM && [0, libc::IPPROTO_TCP].contains(&protocol);
        match family {
            // A datagram can be sent to a socket of the host without connecting to it.
            libc::AF_UNIX if [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].contains(&(flags & 0xf)) => {
            }
            libc::AF_NETLINK if protocol == libc::NETLINK_ROUTE => {}
            libc::AF_INET | libc::AF_INET6 if self.any => {}
            libc::AF_INET | libc::AF_INET6 if is_tcp && !is_pair => {
                let how = SocketFlags::from_bits_truncate(flags as u32) | SocketFlags::CLOEXEC;
                let socket = net::socket_with(
                    AddressFamily::from_raw(family as u16),
                    SocketType::STREAM,
                    how,
                    None,
                )?;
                // On an interface that does not exist, it hears nothing even if it listens.
                sys::bind_to_interface(
                    socket.as_fd(),
                    if self.loopback { LOOPBACK } else { i32::MAX },
                )?;
                return Ok(Answer::Descriptor(socket, flags & libc::SOCK_CLOEXEC != 0).into());
            }
            _ => return Err(Errno::AFNOSUPPORT),
        }
        Ok(Answer::Proceed.into())
    }

    pub fn listen(self, call: &Call) -> Result<Reply> {
        match protocol(call)?.starts_with(b"TCP") && !self.any && !self.loopback {
            true => Ok(Reply::Refusal(NO_SERVERS)),
            false => Ok(Answer::Proceed.into()),
        }
    }

    pub fn connect(self, call: &Call, view: &View) -> Result<Reply> {
        let Some(address) = call.destination() else { return connect_local(call, view) };
        let ip = address.ip().to_canonical();
        // The gateway's name server, and its made-up addresses.
        let is_gateways = self.gateway
            && (address.port() == 53
                || matches!(ip, std::net::IpAddr::V4(ip) if ip.octets()[1] >= 128));
        if self.any || self.loopback && (ip.is_loopback() || ip.is_unspecified()) && !is_gateways {
            return Ok(Reply::Later(Box::new(move |call| {
                connect_directly(call, address, self.any)
            })));
        }
        if self.gateway { Ok(Reply::Supervisor) } else { Err(Errno::NETUNREACH) }
    }
}

/// Of the socket that is the call's first argument, such as `TCPv6`.
fn protocol(call: &Call) -> Result<Vec<u8>> {
    let (socket, mut name) =
        (call.proc(format_args!("fd/{}", call.raw.data.args[0] as i32)), [0; 32]);
    let length = rustix::fs::getxattr(socket, "system.sockprotoname", &mut name)
        .map_err(|_| Errno::NOTSOCK)?;
    Ok(name[..length].to_vec())
}

fn connect_directly(call: &Call, address: SocketAddr, is_free: bool) -> Result<Answer> {
    let family = if address.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let kind =
        if protocol(call)?.starts_with(b"UDP") { SocketType::DGRAM } else { SocketType::STREAM };
    let socket = net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
    rustix::fs::fcntl_setfl(&socket, call.flags()? & OFlags::NONBLOCK)?;
    if !is_free {
        sys::bind_to_interface(socket.as_fd(), LOOPBACK)?;
    }
    let _ = sockopt::set_tcp_nodelay(&socket, true);
    let connected = net::connect(&socket, &address);
    call.replace(socket.as_fd()).and(connected).map(|()| Answer::Value(0))
}

/// The name in the call's address, if that is a Unix socket's. An abstract one starts with a NUL.
fn local_name(call: &Call) -> Result<Option<Vec<u8>>> {
    let mut raw = [0; 110];
    let length = call
        .read(call.raw.data.args[1], &mut raw[..110.min(call.raw.data.args[2] as u32 as usize)])?;
    Ok(raw[..length].strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()).map(<[u8]>::to_vec))
}

fn place(call: &Call, view: &View, name: &[u8], last: Last) -> Result<Place> {
    let path = OsStr::from_bytes(&name[..memchr::memchr(0, name).unwrap_or(name.len())]);
    let cwd = std::fs::read_link(call.proc("cwd")).map_err(|_| Errno::NOENT)?;
    view.follow(call, &cwd.join(path), last)
}

/// The kernel binds what it can, so that the socket keeps its options. A process that changes the
/// address meanwhile gains an empty socket file, where Landlock lets it write.
pub fn bind(call: &Call, view: &View) -> Result<Reply> {
    let Some(name) = local_name(call)?.filter(|name| name.first().is_some_and(|first| *first != 0))
    else {
        return Ok(Answer::Proceed.into());
    };
    let place = place(call, view, &name, Last::Entry)?;
    place.found.map_or_else(|| place.entry().map(drop), |_| Err(Errno::ADDRINUSE))?;
    if place.host == place.path {
        return Ok(Answer::Proceed.into());
    }
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    rustix::fs::fchmod(&socket, Mode::RWXU)?;
    net::bind(&socket, &SocketAddrUnix::new(view.layout.shortest(&place.host))?)?;
    call.replace(socket.as_fd()).map(|()| Answer::Value(0).into())
}

/// To the supervisor, or to a server that is in the sandbox itself.
fn connect_local(call: &Call, view: &View) -> Result<Reply> {
    let (address, file, is_supervisor) = match &local_name(call)?.ok_or(Errno::AFNOSUPPORT)?[..] {
        [0, name @ ..] => (SocketAddrUnix::new_abstract_name(name)?, None, false),
        name => {
            let place = place(call, view, name, Last::Follow)?;
            let file = place.readable()?.handle()?;
            (SocketAddrUnix::new(path_of(&file))?, Some(file), place.path == Path::new(SOCKET))
        }
    };
    Ok(Reply::Later(Box::new(move |call| {
        let connect = |kind| {
            let socket = net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
            net::connect(&socket, &address).map(|()| socket)
        };
        let socket = connect(SocketType::STREAM).or_else(|errno| {
            if errno == Errno::PROTOTYPE { connect(SocketType::SEQPACKET) } else { Err(errno) }
        })?;
        drop(file);
        let server =
            nix::sys::socket::getsockopt(&socket, nix::sys::socket::sockopt::PeerCredentials)
                .map_err(|_| Errno::ACCESS)?
                .pid();
        if !is_supervisor && !view::is_inside(server) {
            return Err(Errno::ACCESS);
        }
        call.replace(socket.as_fd()).map(|()| Answer::Value(0))
    })))
}
