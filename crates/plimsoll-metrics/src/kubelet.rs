//! One request to one kubelet.

use std::net::Ipv6Addr;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, HOST, USER_AGENT};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use plimsoll_client::Credentials;
use rustls::CertificateError;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;

use crate::Address;
use crate::failure::{Cause, Failure};
use crate::text::{Parser, Readings, Roster, check_size};

/// For each connection. It is also the most that a reply's headers may take.
const MAX_BUFFER: usize = 16 << 10;

pub(crate) struct Connection {
    address: Address,
    sender: http1::SendRequest<Empty<Bytes>>,
    driver: JoinHandle<hyper::Result<()>>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// Only a connection that has served well is handed back.
pub(crate) async fn scrape(
    address: &Address,
    kept: Option<Connection>,
    credentials: &Credentials,
    roster: Roster,
) -> Result<(Readings, Connection), Failure> {
    // The kubelet may have closed a kept connection, which is no fault.
    if let Some(mut kept) = kept.filter(|kept| kept.address == *address)
        && let Ok(response) = kept.ask(credentials).await
    {
        return Ok((read(response, roster).await?, kept));
    }
    let mut connection = Box::pin(Connection::open(address, credentials)).await?;
    Ok((read(connection.ask(credentials).await?, roster).await?, connection))
}

impl Connection {
    /// Never through a proxy: one that is set is for the world outside the cluster.
    async fn open(address: &Address, credentials: &Credentials) -> Result<Self, Failure> {
        let (host, port) = address;
        let name = ServerName::try_from(host.to_string()).map_err(|error| Cause::NoAddress.because(error))?;
        let stream = TcpStream::connect((host.as_str(), *port)).await.map_err(|error| broken(&error))?;
        _ = stream.set_nodelay(true);
        let stream =
            TlsConnector::from(credentials.tls.clone()).connect(name, stream).await.map_err(|it| broken(&it))?;
        let handshake = http1::Builder::new().max_buf_size(MAX_BUFFER).handshake(TokioIo::new(stream));
        let (sender, driver) = handshake.await.map_err(|error| broken(&error))?;
        Ok(Self { address: address.clone(), sender, driver: tokio::spawn(driver) })
    }

    async fn ask(&mut self, credentials: &Credentials) -> Result<Response<Incoming>, Failure> {
        let mut request = Request::get("/metrics/resource")
            .header(HOST, authority(&self.address))
            .header(ACCEPT, "text/plain")
            .header(USER_AGENT, concat!("plimsoll/", env!("CARGO_PKG_VERSION")));
        if let Some(authorization) = &credentials.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let request = request.body(Empty::new()).map_err(|error| Cause::NoAddress.because(error))?;
        self.sender.ready().await.map_err(|error| broken(&error))?;
        self.sender.send_request(request).await.map_err(|error| broken(&error))
    }
}

pub(crate) fn authority((host, port): &Address) -> String {
    if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// A redirect is not followed, since the credentials would go with it.
async fn read(response: Response<Incoming>, roster: Roster) -> Result<Readings, Failure> {
    match response.status() {
        StatusCode::OK => {}
        status @ StatusCode::UNAUTHORIZED => return Err(Cause::Unauthorized.because(status)),
        status @ StatusCode::FORBIDDEN => return Err(Cause::Forbidden.because(status)),
        status => return Err(Cause::Status.because(status)),
    }
    check_size(response.body().size_hint().lower())?;
    let (mut body, mut parser) = (response.into_body(), Parser::new(roster));
    while let Some(frame) = body.frame().await {
        if let Some(bytes) = frame.map_err(|error| broken(&error))?.data_ref() {
            parser.feed(bytes)?;
        }
    }
    parser.finish()
}

fn broken(error: &(dyn std::error::Error + 'static)) -> Failure {
    use CertificateError::*;
    if let Some(source) = error.source() {
        return broken(source);
    }
    let tls = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
    let cause = match tls {
        Some(rustls::Error::InvalidCertificate(fault)) => match fault {
            NotValidForName | NotValidForNameContext { .. } => Cause::WrongName,
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => Cause::Expired,
            _ => Cause::Untrusted,
        },
        _ if error.downcast_ref().is_some_and(hyper::Error::is_parse) => Cause::Garbage,
        _ => Cause::Unreachable,
    };
    cause.because(error)
}
