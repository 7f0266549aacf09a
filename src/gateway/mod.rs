//! The only way out of a sandbox that has a list of hosts.
//!
//! That sandbox has just a loopback. On it the supervisor answers name look-ups with made-up
//! addresses, and listens on each declared port. The address that a connection arrives at tells
//! which host was meant, so no program has to know about a proxy.

mod dns;
mod echo;
mod kubernetes;
pub mod metadata;
mod no_proxy;
mod range;
mod read_only;
mod scrub;
mod swap;
mod tls;
pub mod trust;
mod upstream;

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;

pub use self::read_only::ReadOnly;
pub use self::swap::Swap;
use crate::registry::Host;

/// The made-up addresses count up from this one, which is itself given to the loopback so that
/// resolvers see that IPv4 is configured.
pub const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 128, 0, 1);
const NAME_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 53);
const MAX_NAMES: usize = 10_000;
const MAX_CONNECTIONS: usize = 512;
const MAX_NOTICES: usize = 8;
const MAX_REFUSED: usize = 256;

/// Made inside a sandbox that has a network of its own.
#[derive(Default)]
pub struct Sockets {
    pub name_server: Option<OwnedFd>,
    /// One for each declared port.
    pub listeners: Vec<OwnedFd>,
}

pub struct Gateway {
    hosts: Vec<Host>,
    swap: Option<Swap>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// In the order of their made-up addresses.
    names: Vec<String>,
    notices: Vec<String>,
    refused: Vec<Host>,
    changes: Changes,
    /// Where the sandbox has been seen to have a server of its own.
    own: HashSet<SocketAddr>,
}

/// What became of the requests that could change something. It knows better than an exit status.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    pub accepted: usize,
    /// Sent, with no reply or a server's error.
    pub in_doubt: usize,
    /// Turned down by the host, or redirected with a 307 or 308; and requests of any kind that
    /// were never sent.
    pub stopped: usize,
    /// How many there were, and how many of the other requests were sent.
    pub tried: usize,
    pub looks: usize,
    /// Established to a declared host, directly or through the operator's proxy. Each is counted
    /// before it carries a byte, so zero proves that nothing was sent.
    pub connections: usize,
}

/// A host that may be reached.
#[derive(Clone)]
struct Target {
    host: Host,
    by_wildcard: bool,
}

impl Gateway {
    pub fn new(hosts: Vec<Host>, swap: Option<Swap>) -> Arc<Self> {
        Arc::new(Self { hosts, swap, state: Mutex::default() })
    }

    pub fn serve(
        self: &Arc<Self>,
        sockets: Sockets,
        tasks: &mut JoinSet<()>,
    ) -> std::io::Result<()> {
        if let Some(socket) = sockets.name_server {
            tasks.spawn(dns::serve(self.clone(), UdpSocket::from_std(socket.into())?));
        }
        for socket in sockets.listeners {
            tasks.spawn(self.clone().listen(TcpListener::from_std(socket.into())?));
        }
        Ok(())
    }

    async fn listen(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((client, _)) => if let Ok(address) = client.local_addr() { connections.spawn(self.clone().carry(client, address)); },
                    Err(_) => if connections.join_next().await.is_none() { return },
                },
                Some(_) = connections.join_next() => {}
            }
        }
    }

    /// Whether a sandbox with no network of its own may connect to `address`.
    pub fn takes(&self, address: SocketAddr) -> bool {
        address == NAME_SERVER || self.target(address).is_some()
    }

    /// Serves such a connection.
    pub async fn take(self: Arc<Self>, client: std::net::TcpStream, address: SocketAddr) {
        match TcpStream::from_std(client) {
            Ok(client) if address == NAME_SERVER => drop(dns::serve_stream(&self, client).await),
            Ok(client) => self.carry(client, address).await,
            Err(cause) => self.note(format!("cannot serve a connection: {cause}")),
        }
    }

    async fn carry(self: Arc<Self>, mut client: TcpStream, address: SocketAddr) {
        let Some(target) = self.target(address) else { return self.refuse(&self.host_at(address)) };
        let _ = client.set_nodelay(true);
        if self.swap.is_some() {
            return swap::serve(self, client, target).await;
        }
        match self.connect(&target).await {
            Ok(mut server) => drop(
                tokio::io::copy_bidirectional_with_sizes(
                    &mut client,
                    &mut server.stream,
                    1 << 17,
                    1 << 17,
                )
                .await,
            ),
            Err(cause) => self.note(cause),
        }
    }

    async fn connect(&self, target: &Target) -> Result<upstream::Server, String> {
        let server = upstream::connect(target).await?;
        self.state().changes.connections += 1;
        Ok(server)
    }

    /// The made-up address for `name`, if it is declared.
    fn resolve(&self, name: &str) -> Option<Ipv4Addr> {
        if !self.hosts.iter().any(|host| host.covers(name)) {
            self.refuse(&Host { name: name.into(), port: 443 });
            return None;
        }
        let names = &mut self.state().names;
        let index = names.iter().position(|known| known == name).unwrap_or(names.len());
        if index == names.len() && index < MAX_NAMES {
            names.push(name.into());
        }
        (index < MAX_NAMES).then(|| Ipv4Addr::from(u32::from(FIRST_ADDRESS) + index as u32))
    }

    fn host_at(&self, address: SocketAddr) -> Host {
        let ip = address.ip().to_canonical();
        let index = if let IpAddr::V4(v4) = ip {
            u32::from(v4).checked_sub(FIRST_ADDRESS.into())
        } else {
            None
        };
        let name = index.and_then(|index| self.state().names.get(index as usize).cloned());
        Host { name: name.unwrap_or_else(|| ip.to_string()), port: address.port() }
    }

    fn target(&self, address: SocketAddr) -> Option<Target> {
        let mut host = self.host_at(address);
        let is_declared = |host: &Host| self.hosts.contains(host);
        if !is_declared(&host) && ["127.0.0.1", "::1"].contains(&&*host.name) {
            host.name = "localhost".into();
        }
        let by_wildcard = !is_declared(&host);
        let is_covered = host.address().is_none()
            && self
                .hosts
                .iter()
                .any(|declared| declared.port == host.port && declared.covers(&host.name));
        (!by_wildcard || is_covered).then_some(Target { host, by_wildcard })
    }

    /// A program is about to connect to `address`. That fails by itself unless it is declared or
    /// `is_own`, a server in the sandbox; this only lets us say why.
    pub fn foresee(&self, address: SocketAddr, is_own: impl FnOnce() -> bool) {
        // Resolvers "connect" to these ports only to sort addresses.
        let is_harmless =
            [0, 9, 53, 65535].contains(&address.port()) || self.state().own.contains(&address);
        if is_harmless || self.target(address).is_some() {
            return;
        }
        if is_own() {
            self.state().own.insert(address);
        } else {
            self.refuse(&self.host_at(address));
        }
    }

    fn refuse(&self, host: &Host) {
        let mut state = self.state();
        if state.refused.len() < MAX_REFUSED && !state.refused.contains(host) {
            state.refused.push(host.clone());
        }
        drop(state);
        let declared: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        self.note(format!("refused: the host {host} is not declared, only {}. Ask the operator to add it to `network`", declared.join(", ")));
    }

    fn note(&self, notice: String) {
        let notices = &mut self.state().notices;
        if notices.len() < MAX_NOTICES && !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    /// What was refused or failed, for the agent.
    pub fn notices(&self) -> Vec<String> {
        std::mem::take(&mut self.state().notices)
    }

    /// The hosts that were refused since this was last asked.
    pub fn refused(&self) -> Vec<Host> {
        std::mem::take(&mut self.state().refused)
    }

    /// Without a placeholder the gateway does not see requests, and counts only `connections`.
    pub fn changes(&self) -> Changes {
        self.state().changes
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
