//! Creates, binds and connects the sandbox's sockets, which are on the host's network.
//!
//! The kernel never carries out a process's `connect`, because the address could change after the
//! check. The proxy connects a new socket, which then takes the place of the process's own.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::libc;
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use serde::{Deserialize, Serialize};

use super::decode::NewSocket;
use super::loopback::{AskedNames, LOOPBACK_INTERFACE, Loopback, is_local};
use super::processes;
use super::reply::Reply;
use super::resolved_path::ResolvedPath;
use super::view::{LastLink, View};
use crate::policy::SOCKET;
use crate::sandbox::descriptors::path_of;
use crate::sandbox::sys;
use crate::sandbox::tracee::{Answer, Tracee};

/// A socket that is tied to this receives nothing, even if it manages to listen.
const NO_SUCH_INTERFACE: i32 = i32::MAX;
const SOCK_TYPE_MASK: i32 = 0xf;
const DNS_PORT: u16 = 53;

/// What the sandbox may reach.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct NetworkAccess {
    pub any: bool,
    pub gateway: bool,
    /// `None` if it shares the machine's.
    pub own_loopback: Option<Loopback>,
    /// Whether the supervisor sees each `bind`, so that it can publish the port.
    pub publishes: bool,
}

enum UnixAddress {
    Path(PathBuf),
    Abstract(Vec<u8>),
    Unnamed,
}

/// The arguments are all in registers, so they cannot change after the check.
pub fn create(network: NetworkAccess, socket: NewSocket) -> Result<Reply> {
    let kind = socket.type_and_flags & SOCK_TYPE_MASK;
    let is_tcp = kind == libc::SOCK_STREAM && matches!(socket.protocol, 0 | libc::IPPROTO_TCP);
    match socket.family {
        // Datagrams are left out, because one can be sent to a socket of the host without `connect`.
        libc::AF_UNIX if matches!(kind, libc::SOCK_STREAM | libc::SOCK_SEQPACKET) => {
            Ok(Reply::CONTINUE)
        }
        libc::AF_NETLINK if socket.protocol == libc::NETLINK_ROUTE => Ok(Reply::CONTINUE),
        libc::AF_INET | libc::AF_INET6 if network.any => Ok(Reply::CONTINUE),
        libc::AF_INET | libc::AF_INET6 if is_tcp && !socket.is_pair => {
            create_tied_to_interface(network, &socket)
        }
        _ => Err(Errno::AFNOSUPPORT),
    }
}

pub fn connect(network: NetworkAccess, view: &View, tracee: &Tracee) -> Result<Reply> {
    let Some(address) = tracee.address_of(libc::SYS_connect) else {
        return connect_unix(view, tracee);
    };
    let is_for_gateway =
        network.gateway && (address.port() == DNS_PORT || is_made_up(address.ip().to_canonical()));
    if !network.any && network.own_loopback.is_none() && is_local(address) && !is_for_gateway {
        return Ok(Reply::later(move |tracee| connect_directly(network, tracee, address)));
    }
    if network.gateway { Ok(Reply::Relay) } else { connect_past_gateway(network, tracee) }
}

/// For a connection that the gateway does not take.
pub fn connect_past_gateway(network: NetworkAccess, tracee: &Tracee) -> Result<Reply> {
    let asked = tracee
        .address_of(libc::SYS_connect)
        .filter(|asked| network.any || is_local(*asked))
        .ok_or(Errno::NETUNREACH)?;
    if network.any {
        return Ok(Reply::later(move |tracee| connect_directly(network, tracee, asked)));
    }
    let server = network
        .own_loopback
        .and_then(|loopback| loopback.server(asked))
        .ok_or(Errno::CONNREFUSED)?;
    Ok(Reply::later(move |tracee| connect_directly(network, tracee, server)))
}

/// A socket that the process binds itself, by changing the address after the check, stays tied to
/// no interface.
pub fn bind(
    network: NetworkAccess,
    names: &AskedNames,
    view: &View,
    tracee: &Tracee,
) -> Result<Reply> {
    let Some(asked) = tracee.address_of(libc::SYS_bind) else { return bind_unix(view, tracee) };
    let Some(loopback) = network.own_loopback else { return Ok(Reply::CONTINUE) };
    let socket = loopback.bind(asked)?;
    names.note(&socket, asked)?;
    tracee.replace_socket(socket.as_fd())?;
    Ok(Reply::DONE)
}

/// A server is told the address that it asked for.
pub fn get_name(names: &AskedNames, tracee: &Tracee) -> Result<Reply> {
    let Some(asked) = names.of(tracee) else { return Ok(Reply::CONTINUE) };
    let port = asked.port().to_be_bytes();
    // A `sockaddr_in` or a `sockaddr_in6`.
    let name = match asked.ip() {
        IpAddr::V4(ip) => {
            [&(libc::AF_INET as u16).to_ne_bytes()[..], &port, &ip.octets(), &[0; 8]].concat()
        }
        IpAddr::V6(ip) => {
            [&(libc::AF_INET6 as u16).to_ne_bytes()[..], &port, &[0; 4], &ip.octets(), &[0; 4]]
                .concat()
        }
    };
    let [_, buffer, length, ..] = tracee.syscall.args;
    let mut room = [0; 4];
    tracee.read_memory(length, &mut room)?;
    tracee.write_memory(buffer, &name[..name.len().min(u32::from_ne_bytes(room) as usize)])?;
    tracee.write_memory(length, &(name.len() as u32).to_ne_bytes())?;
    Ok(Reply::DONE)
}

/// The kernel binds where it can, so that the socket keeps its options. A process that changes the
/// address after the check gains an empty socket file, in a folder where Landlock lets it write.
fn bind_unix(view: &View, tracee: &Tracee) -> Result<Reply> {
    let Some(UnixAddress::Path(path)) = read_unix_address(tracee)? else {
        return Ok(Reply::CONTINUE);
    };
    let file = resolve(view, tracee, &path, LastLink::Entry)?;
    if file.exists() {
        return Err(Errno::ADDRINUSE);
    }
    file.changeable_entry()?;
    if file.on_host == file.path {
        return Ok(Reply::CONTINUE);
    }
    let socket = new_socket(AddressFamily::UNIX, SocketType::STREAM)?;
    // The file gets the socket's mode, and the proxy has no umask.
    fs::fchmod(&socket, Mode::RWXU)?;
    net::bind(&socket, &SocketAddrUnix::new(view.layout.shorten(&file.on_host))?)?;
    tracee.replace_socket(socket.as_fd())?;
    Ok(Reply::DONE)
}

fn create_tied_to_interface(network: NetworkAccess, request: &NewSocket) -> Result<Reply> {
    let family = AddressFamily::from_raw(request.family as u16);
    let flags = SocketFlags::from_bits_truncate(request.type_and_flags as u32);
    let fd = net::socket_with(family, SocketType::STREAM, flags | SocketFlags::CLOEXEC, None)?;
    let interface =
        if network.own_loopback.is_none() { LOOPBACK_INTERFACE } else { NO_SUCH_INTERFACE };
    sys::net::bind_to_interface(fd.as_fd(), interface)?;
    Ok(Reply::Now(Answer::Descriptor { fd, close_on_exec: flags.contains(SocketFlags::CLOEXEC) }))
}

/// Whether a loopback address is in 127.128.0.0/9, from which the gateway answers DNS queries.
fn is_made_up(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V4(ip) if ip.octets()[1] >= 128)
}

fn connect_directly(network: NetworkAccess, tracee: &Tracee, to: SocketAddr) -> Result<Answer> {
    let family = if to.is_ipv6() { AddressFamily::INET6 } else { AddressFamily::INET };
    let is_udp = tracee.is_socket_udp()?;
    let socket = new_socket(family, if is_udp { SocketType::DGRAM } else { SocketType::STREAM })?;
    fs::fcntl_setfl(&socket, tracee.socket_flags()? & OFlags::NONBLOCK)?;
    if !network.any {
        sys::net::bind_to_interface(socket.as_fd(), LOOPBACK_INTERFACE)?;
    }
    // The options of the process's own socket are lost, and this is the one that is commonly set.
    let _ = sockopt::set_tcp_nodelay(&socket, true);
    // The process needs the socket even after an error, which may be EINPROGRESS.
    let connected = net::connect(&socket, &to);
    tracee.replace_socket(socket.as_fd())?;
    connected?;
    Ok(Answer::Value(0))
}

/// Connects to the supervisor, or to a server that is in the sandbox itself.
fn connect_unix(view: &View, tracee: &Tracee) -> Result<Reply> {
    let path = match read_unix_address(tracee)?.ok_or(Errno::AFNOSUPPORT)? {
        UnixAddress::Path(path) => path,
        UnixAddress::Unnamed => return Err(Errno::INVAL),
        UnixAddress::Abstract(name) => {
            let address = SocketAddrUnix::new_abstract_name(&name)?;
            return Ok(Reply::later(move |tracee| {
                let socket = connect_either_type(&address)?;
                check_server_is_in_sandbox(&socket)?;
                tracee.replace_socket(socket.as_fd())?;
                Ok(Answer::Value(0))
            }));
        }
    };
    let file = resolve(view, tracee, &path, LastLink::Follow)?;
    file.check_readable()?;
    let handle = file.handle()?;
    let is_supervisor = file.path == Path::new(SOCKET);
    Ok(Reply::later(move |tracee| {
        let socket = connect_either_type(&SocketAddrUnix::new(path_of(&handle))?)?;
        if !is_supervisor {
            check_server_is_in_sandbox(&socket)?;
        }
        tracee.replace_socket(socket.as_fd())?;
        Ok(Answer::Value(0))
    }))
}

/// The proxy cannot ask for the type of the process's socket, so it tries the two that are allowed.
fn connect_either_type(address: &SocketAddrUnix) -> Result<OwnedFd> {
    let connect_as = |kind| {
        let socket = new_socket(AddressFamily::UNIX, kind)?;
        net::connect(&socket, address)?;
        Ok(socket)
    };
    match connect_as(SocketType::STREAM) {
        Err(Errno::PROTOTYPE) => connect_as(SocketType::SEQPACKET),
        other => other,
    }
}

fn check_server_is_in_sandbox(socket: &OwnedFd) -> Result<()> {
    let server = getsockopt(socket, PeerCredentials).map_err(|_| Errno::ACCESS)?;
    if processes::is_in_sandbox(server.pid()) { Ok(()) } else { Err(Errno::ACCESS) }
}

fn new_socket(family: AddressFamily, kind: SocketType) -> Result<OwnedFd> {
    net::socket_with(family, kind, SocketFlags::CLOEXEC, None)
}

/// The address of a `bind` or a `connect`. It is `None` if that has another family.
fn read_unix_address(tracee: &Tracee) -> Result<Option<UnixAddress>> {
    let [_, address, given_length, ..] = tracee.syscall.args;
    let mut bytes = [0; size_of::<libc::sockaddr_un>()];
    let wanted = bytes.len().min(given_length as u32 as usize);
    let length = tracee.read_memory(address, &mut bytes[..wanted])?;
    let Some(name) = bytes[..length].strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) else {
        return Ok(None);
    };
    Ok(Some(match name {
        [] => UnixAddress::Unnamed,
        [0, rest @ ..] => UnixAddress::Abstract(rest.to_vec()),
        _ => {
            let end = memchr::memchr(0, name).unwrap_or(name.len());
            UnixAddress::Path(OsStr::from_bytes(&name[..end]).into())
        }
    }))
}

fn resolve(view: &View, tracee: &Tracee, path: &Path, last: LastLink) -> Result<ResolvedPath> {
    let cwd = std::fs::read_link(tracee.proc_path("cwd")).map_err(|_| Errno::NOENT)?;
    view.resolve(tracee, &cwd.join(path), last)
}
