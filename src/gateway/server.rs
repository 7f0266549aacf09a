//! Accepts a sandbox's connections, and hands those to a declared host to the protocol.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;

use super::dns;
use super::error::Error;
use super::hosts::Hosts;
use super::http::Swap;
use super::observations::{Changes, Observations};
use super::pass_through::PassThrough;
use super::protocol::{Link, Protocol};
use crate::registry::Host;

const NAME_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 53);
/// For each declared port.
const MAX_CONNECTIONS: usize = 512;
/// Resolvers "connect" to these ports only to sort addresses, and send nothing.
const PROBE_PORTS: [u16; 4] = [0, 9, 53, 65535];

/// The gateway's sockets, which are made inside a sandbox that has a network of its own.
#[derive(Default)]
pub struct Sockets {
    pub name_server: Option<OwnedFd>,
    /// One for each declared port.
    pub listeners: Vec<OwnedFd>,
}

/// The gateway of one sandbox.
pub struct Gateway {
    hosts: Hosts,
    protocol: Arc<dyn Protocol>,
    observations: Arc<Observations>,
    /// Where the sandbox has been seen to have a server of its own.
    own_servers: Mutex<HashSet<SocketAddr>>,
}

impl Gateway {
    /// There is a `swap` if the sandbox has a placeholder.
    pub fn new(hosts: Vec<Host>, swap: Option<Swap>) -> Arc<Self> {
        let protocol = match swap {
            Some(swap) => swap.into_protocol(),
            None => Arc::new(PassThrough),
        };
        Arc::new(Self {
            hosts: Hosts::new(hosts),
            protocol,
            observations: Arc::default(),
            own_servers: Mutex::default(),
        })
    }

    /// Serves a sandbox that has a network of its own, until `tasks` is dropped.
    pub fn serve(
        self: &Arc<Self>,
        sockets: Sockets,
        tasks: &mut JoinSet<()>,
    ) -> std::io::Result<()> {
        if let Some(socket) = sockets.name_server {
            let gateway = self.clone();
            let socket = UdpSocket::from_std(socket.into())?;
            tasks.spawn(dns::serve_udp(socket, move |name| gateway.resolve(name)));
        }
        for socket in sockets.listeners {
            tasks.spawn(self.clone().listen(TcpListener::from_std(socket.into())?));
        }
        Ok(())
    }

    /// Whether a sandbox with no network of its own may connect to `address`.
    pub fn takes(&self, address: SocketAddr) -> bool {
        address == NAME_SERVER || self.hosts.target(address).is_some()
    }

    /// Serves a connection that such a sandbox has made to `address`.
    pub async fn take(self: Arc<Self>, client: std::net::TcpStream, address: SocketAddr) {
        match TcpStream::from_std(client) {
            Ok(client) if address == NAME_SERVER => {
                // This ends with an error when the resolver hangs up.
                let _ = dns::serve_tcp(client, |name| self.resolve(name)).await;
            }
            Ok(client) => self.carry(client, address).await,
            Err(cause) => {
                self.observations
                    .note(Error::Failed(format!("cannot serve a connection: {cause}")));
            }
        }
    }

    /// Learns that a program is about to connect to `address`. That fails by itself, unless the
    /// host is declared or `is_own` finds a server of the sandbox's there. This enforces nothing:
    /// it only lets wardsh tell the agent why.
    pub fn foresee(&self, address: SocketAddr, is_own: impl FnOnce() -> bool) {
        if PROBE_PORTS.contains(&address.port())
            || self.own_servers().contains(&address)
            || self.hosts.target(address).is_some()
        {
            return;
        }
        if is_own() {
            self.own_servers().insert(address);
        } else {
            self.note_undeclared(self.hosts.host_at(address));
        }
    }

    /// What was refused or failed since this was last called, as lines for the agent.
    pub fn notices(&self) -> Vec<String> {
        self.observations.take_errors().iter().map(Error::to_string).collect()
    }

    /// The hosts that were refused since this was last called.
    pub fn refused(&self) -> Vec<Host> {
        self.observations.take_refused_hosts()
    }

    /// Without a placeholder the gateway does not see requests, and counts only `connections`.
    pub fn changes(&self) -> Changes {
        self.observations.changes()
    }

    async fn listen(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let Ok((client, _)) = accepted else {
                // Most likely we are out of descriptors. Try again when a connection has ended.
                if connections.join_next().await.is_none() {
                    return;
                }
                continue;
            };
            if let Ok(address) = client.local_addr() {
                connections.spawn(self.clone().carry(client, address));
            }
        }
    }

    /// Every connection out of the sandbox passes here. `address` is what the program connected to.
    async fn carry(self: Arc<Self>, client: TcpStream, address: SocketAddr) {
        let Some(target) = self.hosts.target(address) else {
            self.note_undeclared(self.hosts.host_at(address));
            return;
        };
        let _ = client.set_nodelay(true);
        let link = Link { target, observations: self.observations.clone() };
        self.protocol.clone().serve(client, link).await;
    }

    /// The made-up address for `name`, if it is declared.
    fn resolve(&self, name: &str) -> Option<Ipv4Addr> {
        if !self.hosts.covers(name) {
            // A look-up has no port, and a host is written without 443.
            self.note_undeclared(Host { name: name.to_owned(), port: 443 });
            return None;
        }
        self.hosts.address_for(name)
    }

    fn note_undeclared(&self, host: Host) {
        let declared: Vec<_> = self.hosts.declared().iter().map(Host::to_string).collect();
        self.observations.note(Error::Refused(format!(
            "the host {host} is not declared, only {}. Ask the operator to add it to `network`",
            declared.join(", ")
        )));
        self.observations.note_refused_host(host);
    }

    fn own_servers(&self) -> MutexGuard<'_, HashSet<SocketAddr>> {
        self.own_servers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
