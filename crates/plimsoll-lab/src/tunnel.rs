//! How the API server reaches virtual nodes, webhooks and aggregated APIs: an HTTP CONNECT proxy that leads only to
//! loopback. The addresses of virtual pods and Services are made up, and may be someone's on the user's network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};

use crate::virtual_nodes::STAND_IN_ADDRESS;

pub(crate) const SOCKET: &str = "egress.sock";
const MAX_REQUEST_LEN: u64 = 8 << 10;

pub(crate) async fn serve(listener: UnixListener) -> Result<()> {
    loop {
        match listener.accept().await {
            Ok((caller, _)) => _ = tokio::spawn(relay(caller)),
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
        }
    }
}

async fn relay(mut caller: UnixStream) -> Result<()> {
    let mut request = String::new();
    let mut reader = BufReader::new((&mut caller).take(MAX_REQUEST_LEN));
    while reader.read_line(&mut request).await? > 2 {}
    let connected = match destination(&request) {
        Some(address) => TcpStream::connect(address).await.context("nothing listens there"),
        None => Err(anyhow::anyhow!("virtual pods run no program; start the lab with --real")),
    };
    match connected {
        Ok(mut server) => {
            server.set_nodelay(true)?;
            caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            tokio::io::copy_bidirectional(&mut caller, &mut server).await?;
        }
        // The API server shows the status line in its own error.
        Err(error) => caller.write_all(format!("HTTP/1.1 502 {error}\r\n\r\n").as_bytes()).await?,
    }
    Ok(())
}

fn destination(request: &str) -> Option<SocketAddr> {
    let (host, port) = request.strip_prefix("CONNECT ")?.split(' ').next()?.rsplit_once(':')?;
    let address = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) if address.is_loopback() => address,
        Ok(address) if address == STAND_IN_ADDRESS => Ipv4Addr::LOCALHOST.into(),
        _ if host == "localhost" => Ipv4Addr::LOCALHOST.into(),
        _ => return None,
    };
    Some(SocketAddr::new(address, port.parse().ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_loopback_can_be_reached() {
        let to = |host| super::destination(&format!("CONNECT {host} HTTP/1.1\r\n\r\n")).map(|it| it.to_string());
        for host in ["192.0.2.1:443", "localhost:443", "127.0.0.1:443"] {
            assert_eq!(to(host).as_deref(), Some("127.0.0.1:443"));
        }
        for host in ["10.96.0.7:443", "example.com:443", "localhost", "localhost:70000", ""] {
            assert_eq!(to(host), None, "{host}");
        }
    }
}
