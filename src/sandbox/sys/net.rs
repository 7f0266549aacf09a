//! Network interfaces.

use std::ffi::c_char;
use std::mem;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

use nix::libc;
use rustix::io::Result;
use rustix::net::{self, AddressFamily, SocketType};

use super::errno::check;

pub fn bring_up_loopback() -> Result<()> {
    let socket = net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut request = interface_request("lo");
    request.ifr_ifru.ifru_flags = libc::IFF_UP as i16;
    // SAFETY: this ioctl reads one `ifreq`.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw mut request) })?;
    Ok(())
}

/// Gives the loopback interface a further address, under the name `lo:ALIAS`.
pub fn add_loopback_address(alias: usize, address: Ipv4Addr) -> Result<()> {
    let socket = net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut request = interface_request(&format!("lo:{alias}"));
    // This is a `sockaddr_in`, in which two bytes of port come before the address.
    let mut sa_data = [0; 14];
    sa_data[2..6].copy_from_slice(&address.octets().map(|byte| byte as c_char));
    request.ifr_ifru.ifru_addr = libc::sockaddr { sa_family: libc::AF_INET as u16, sa_data };
    // SAFETY: this ioctl reads one `ifreq`.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFADDR as _, &raw mut request) })?;
    Ok(())
}

/// Ties `socket` to the interface with that index. Undoing this takes a capability.
pub fn bind_to_interface(socket: BorrowedFd, index: i32) -> Result<()> {
    let fd = socket.as_raw_fd();
    let value = (&raw const index).cast();
    let size = size_of_val(&index) as libc::socklen_t;
    // SAFETY: the kernel reads `size` bytes of `index`.
    check(unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_BINDTOIFINDEX, value, size) })?;
    Ok(())
}

fn interface_request(name: &str) -> libc::ifreq {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    // The last byte stays NUL.
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
        *slot = byte as c_char;
    }
    request
}
