//! Lets the person open a server of the shell's, on the same port of the machine's loopback.
//!
//! A port is taken only once a server in the sandbox asks for it, so other calls do not compete.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::sandbox::Monitor;

/// For each port.
const MAX_CONNECTIONS: usize = 256;

/// Dropping it gives the ports back.
pub struct Publisher {
    monitor: Arc<Monitor>,
    /// Those that the registry names, and that are not open yet.
    waiting: Vec<u16>,
    listeners: JoinSet<()>,
}

impl Publisher {
    pub fn new(monitor: Arc<Monitor>, ports: &[u16]) -> Self {
        Self { monitor, waiting: ports.to_vec(), listeners: JoinSet::new() }
    }

    /// A server in the sandbox is about to take `port`.
    pub fn open(&mut self, port: u16) -> io::Result<()> {
        if !self.waiting.contains(&port) {
            return Ok(());
        }
        let v4 = listen(Ipv4Addr::LOCALHOST.into(), port)?;
        self.waiting.retain(|&other| other != port);
        // The machine may have no IPv6.
        for listener in [v4].into_iter().chain(listen(Ipv6Addr::LOCALHOST.into(), port)) {
            self.listeners.spawn(forward_all(listener, self.monitor.clone(), port));
        }
        Ok(())
    }
}

fn listen(ip: IpAddr, port: u16) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind((ip, port))?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

async fn forward_all(listener: TcpListener, monitor: Arc<Monitor>, port: u16) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            Some(_) = connections.join_next() => continue,
        };
        match accepted {
            Ok((client, _)) => drop(connections.spawn(forward(client, monitor.clone(), port))),
            // Most likely we are out of descriptors. Try again when a connection has ended.
            Err(_) if connections.join_next().await.is_some() => {}
            Err(_) => return,
        }
    }
}

async fn forward(mut client: TcpStream, monitor: Arc<Monitor>, port: u16) -> io::Result<()> {
    let server = monitor.connect(port)?;
    server.set_nonblocking(true)?;
    let mut server = TcpStream::from_std(server)?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
