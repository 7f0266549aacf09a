//! The seam between deciding where a connection may go, and understanding what it carries.

use std::pin::Pin;
use std::sync::Arc;

use tokio::net::TcpStream;

use super::error::Error;
use super::hosts::Target;
use super::observations::Observations;
use super::upstream::{self, Server};

/// Carries a sandbox's connections to its declared hosts.
///
/// One that can read the traffic has two duties. It authenticates, so that the program needs only
/// a placeholder. And it tells reads from changes: it refuses a change in a call that is a read,
/// and takes any other to the write's checkpoint.
pub trait Protocol: Send + Sync {
    /// Serves `client` until one side closes the connection.
    fn serve(self: Arc<Self>, client: TcpStream, link: Link) -> Serving;
}

pub type Serving = Pin<Box<dyn Future<Output = ()> + Send>>;

/// All that a protocol gets from the gateway for one connection. It leads to one host, and no other.
#[derive(Clone)]
pub struct Link {
    pub target: Target,
    pub observations: Arc<Observations>,
}

impl Link {
    /// Opens a connection to the real host, and counts it before it can carry a byte.
    pub async fn connect(&self) -> Result<Server, Error> {
        let server = upstream::connect(&self.target).await?;
        self.observations.count_connection();
        Ok(server)
    }
}
