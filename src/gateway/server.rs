//! Accepts a sandbox's connections, and hands those to a declared host to the protocol.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;

use super::checkpoint::Checkpoint;
use super::dns;
use super::error::Error;
use super::hosts::Hosts;
use super::http::{self, Redirects};
use super::link::{Link, first_byte};
use super::logins::Logins;
use super::observations::{Observations, Refusal, Traffic};
use super::tls::{Authority, Roots};
use super::undeclared::{self, Owner};
use super::{pass_through, postgres};
use crate::registry::Host;

const NAME_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 53);
/// For each declared port.
const MAX_CONNECTIONS: usize = 512;
/// A port scan would otherwise take memory without end.
const MAX_UNANSWERED: usize = 256;
/// Resolvers "connect" to these ports only to sort addresses, and send nothing.
const PROBE_PORTS: [u16; 4] = [0, 9, 53, 65535];

/// The gateway's sockets, which are made inside a sandbox that has a network of its own.
#[derive(Default)]
pub struct Sockets {
    pub name_server: Option<OwnedFd>,
    /// One for each declared port.
    pub listeners: Vec<OwnedFd>,
}

/// Where one sandbox may connect, and with what.
pub struct Routes {
    pub owner: Owner,
    /// All its hosts.
    pub hosts: Vec<Host>,
    /// Those of them that are only for downloads, and the authorities that vouch for them.
    pub downloads: Vec<Host>,
    pub download_roots: Roots,
    /// Those of them that are out of reach, because their service's credential could not be read.
    pub unavailable: Vec<(Host, String)>,
    pub logins: Logins,
    pub authority: Option<Authority>,
}

/// The gateway of one sandbox.
pub struct Gateway {
    owner: Owner,
    hosts: Hosts,
    download_roots: Roots,
    unavailable: Vec<(Host, String)>,
    logins: Arc<Logins>,
    authority: Option<Arc<Authority>>,
    redirects: Redirects,
    observations: Arc<Observations>,
    /// Where the sandbox has been seen to have a server of its own.
    own_servers: Mutex<HashSet<SocketAddr>>,
    /// Connections to the shell's own loopback that found no server, unless a later one has.
    unanswered: Mutex<Vec<Host>>,
}

impl Gateway {
    pub fn new(routes: Routes) -> Arc<Self> {
        Arc::new(Self {
            owner: routes.owner,
            hosts: Hosts::new(routes.hosts, routes.downloads),
            download_roots: routes.download_roots,
            unavailable: routes.unavailable,
            logins: Arc::new(routes.logins),
            authority: routes.authority.map(Arc::new),
            redirects: Redirects::default(),
            observations: Arc::default(),
            own_servers: Mutex::default(),
            unanswered: Mutex::default(),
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
        address == NAME_SERVER || self.is_declared(address)
    }

    pub fn is_declared(&self, address: SocketAddr) -> bool {
        self.hosts.target(address).is_some()
    }

    /// The lines of a hosts file that lead each declared name here, for a sandbox that asks the
    /// machine's own name server.
    pub fn names(&self) -> String {
        let line =
            |host: &Host| Some(format!("{} {}\n", self.hosts.address_for(&host.name)?, host.name));
        let has_name = |host: &&Host| host.address().is_none() && host.name != "localhost";
        self.hosts.declared().iter().filter(has_name).filter_map(line).collect()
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
            // Polling until a server is up is no failure.
            self.unanswered().retain(|host| host.port != address.port());
        } else {
            self.note_failed_connection(address);
        }
    }

    /// What was refused or failed since this was last called, as lines for the agent.
    pub fn notices(&self) -> Vec<String> {
        self.note_unanswered();
        self.observations.take_errors().iter().map(Error::to_string).collect()
    }

    /// What was refused since this was last called.
    pub fn refusals(&self) -> Vec<Refusal> {
        self.note_unanswered();
        self.observations.take_refusals()
    }

    pub fn set_checkpoint(&self, checkpoint: Option<Checkpoint>) {
        *self.logins.checkpoint() = checkpoint;
    }

    /// Without a placeholder the gateway does not see requests, and counts only `connections`.
    pub fn traffic(&self) -> Traffic {
        self.observations.traffic()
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
            self.note_failed_connection(address);
            return;
        };
        let _ = client.set_nodelay(true);
        let link = Link {
            target,
            logins: self.logins.clone(),
            authority: self.authority.clone(),
            observations: self.observations.clone(),
        };
        if let Err(error) = self.serve_protocol(client, &link).await {
            self.observations.note(error);
        }
    }

    async fn serve_protocol(&self, client: TcpStream, link: &Link) -> Result<(), Error> {
        let host = link.target.host();
        if !self.logins.at(host).is_empty() {
            return match first_byte(&client).await {
                Some(postgres::FIRST_BYTE) => postgres::serve(client, link).await,
                _ => http::serve(client, link, &self.redirects).await,
            };
        }
        if let Some((_, why)) = self.unavailable.iter().find(|(it, _)| it.stands_for(host)) {
            return Err(Error::Failed(why.clone()));
        }
        if link.target.is_for_downloads() {
            return http::serve_downloads(client, link, &self.download_roots).await;
        }
        pass_through::serve(client, link).await
    }

    /// The made-up address for `name`, if it is declared.
    fn resolve(&self, name: &str) -> Option<Ipv4Addr> {
        if !self.hosts.covers(name) {
            let machine = nix::sys::utsname::uname()
                .map(|system| system.nodename().to_string_lossy().to_lowercase());
            if undeclared::is_own_name(name, &machine.unwrap_or_default()) {
                return Some(Ipv4Addr::LOCALHOST);
            }
            // A look-up has no port, and a host is written without 443.
            self.note_undeclared(Host { name: name.to_owned(), port: 443 });
            return None;
        }
        self.hosts.address_for(name)
    }

    fn note_failed_connection(&self, address: SocketAddr) {
        let host = self.hosts.host_at(address);
        if self.owner == Owner::Tool || !host.is_loopback() {
            return self.note_undeclared(host);
        }
        let mut unanswered = self.unanswered();
        if unanswered.len() < MAX_UNANSWERED
            && unanswered.iter().all(|other| other.port != host.port)
        {
            unanswered.push(host);
        }
    }

    fn note_unanswered(&self) {
        let Owner::Shell { named_registry } = &self.owner else { return };
        for host in std::mem::take(&mut *self.unanswered()) {
            let error = undeclared::nothing_listens(&host, named_registry.as_ref());
            self.observations.note_undeclared(host, error);
        }
    }

    fn note_undeclared(&self, host: Host) {
        let error = undeclared::refusal(&host, self.hosts.declared(), &self.owner);
        self.observations.note_undeclared(host, error);
    }

    fn unanswered(&self) -> MutexGuard<'_, Vec<Host>> {
        self.unanswered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn own_servers(&self) -> MutexGuard<'_, HashSet<SocketAddr>> {
        self.own_servers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
