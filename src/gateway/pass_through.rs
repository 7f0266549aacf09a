//! Copies bytes between a sandbox and a declared host. It cannot authenticate, nor tell a read from
//! a change.

use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::TcpStream;

use super::error::Error;
use super::link::Link;

const BUFFER: usize = 128 << 10;
/// Enough for the head of most requests.
const PEEKED: usize = 16 << 10;

pub async fn serve(mut client: TcpStream, link: &Link) -> Result<(), Error> {
    let mut server = link.connect().await?.stream;
    // Whichever side speaks first, a placeholder in a program's first words is noticed.
    if !link.logins.all.is_empty() {
        let mut start = vec![0; PEEKED];
        let mut greeting = [0];
        tokio::select! {
            Ok(length) = client.peek(&mut start) => {
                link.logins.refuse_stray(&start[..length], "a request", link.target.host())?;
            }
            _ = server.peek(&mut greeting) => {}
        }
    }
    // If one side breaks the connection, the program sees that for itself.
    let _ = copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER, BUFFER).await;
    Ok(())
}
