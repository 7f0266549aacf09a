//! Copies bytes between a sandbox and a declared host, without looking at them.

use std::sync::Arc;

use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::TcpStream;

use super::protocol::{Link, Protocol, Serving};

const BUFFER: usize = 128 << 10;

/// It cannot authenticate, nor tell a read from a change.
pub struct PassThrough;

impl Protocol for PassThrough {
    fn serve(self: Arc<Self>, mut client: TcpStream, link: Link) -> Serving {
        Box::pin(async move {
            match link.connect().await {
                Ok(mut server) => {
                    // If one side breaks the connection, the program sees that for itself.
                    let server = &mut server.stream;
                    let _ =
                        copy_bidirectional_with_sizes(&mut client, server, BUFFER, BUFFER).await;
                }
                Err(error) => link.observations.note(error),
            }
        })
    }
}
