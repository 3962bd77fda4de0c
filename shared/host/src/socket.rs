//! Opens the socket that a server or a sidecar listens on, and explains why if it cannot.

use std::{io, io::ErrorKind, net::SocketAddr};

use anyhow::anyhow;
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};

/// How many connections may wait to be accepted. It is large because a whole fleet of agents may
/// reconnect at once. The system may apply a lower limit.
const BACKLOG: u32 = 16_384;

async fn listen_on(listen: &str) -> io::Result<TcpListener> {
    // If the name has several addresses, an IPv4 one is preferred.
    let address = lookup_host(listen)
        .await?
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or(ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Listens on `HOST:PORT`. If that fails, the error tells the user what to do.
pub async fn bind(listen: &str) -> anyhow::Result<TcpListener> {
    listen_on(listen).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{listen} is in use: stop what is listening there, or choose another address")
        }
        _ => anyhow!(
            "cannot listen on {listen} ({error}): use an address of this machine, such as 127.0.0.1:7420"
        ),
    })
}

/// Returns the URL at which a browser on this machine would reach the socket.
pub fn local_url(scheme: &str, socket: &TcpListener) -> io::Result<String> {
    let address = socket.local_addr()?;
    if address.ip().is_unspecified() {
        return Ok(format!("{scheme}://localhost:{}", address.port()));
    }
    Ok(format!("{scheme}://{address}"))
}

/// A machine that dies closes nothing, so its agents' streams would stay open for a quarter of an
/// hour, and they could not be told from paused processes. The machine of a paused process still
/// acknowledges each heartbeat. With this limit, the stream of a dead one has closed by the time
/// that its agent is stale.
#[cfg(target_os = "linux")]
pub fn close_when_the_peer_dies(stream: &TcpStream) {
    use fusebox_shared::protocol::{HEARTBEAT_INTERVAL, STALE_AFTER};

    let _ =
        socket2::SockRef::from(stream).set_tcp_user_timeout(Some(STALE_AFTER - HEARTBEAT_INTERVAL));
}

#[cfg(not(target_os = "linux"))]
pub fn close_when_the_peer_dies(_: &TcpStream) {}
