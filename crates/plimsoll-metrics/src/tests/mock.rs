//! Servers on loopback, and a collector whose kubeconfig trusts them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use plimsoll_client::{Client, Source};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::*;
use crate::Collector;

pub(super) enum Answer {
    Whole(u16, String),
    /// These bytes, and then the next again and again, with a pause.
    Raw(&'static str, String, Duration),
    Never,
}

pub(super) struct Mock {
    pub(super) port: u16,
    n_connections: Arc<AtomicUsize>,
}

impl Mock {
    pub(super) fn n_connections(&self) -> usize {
        self.n_connections.load(Relaxed)
    }
}

pub(super) struct Authority(pub(super) CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(super) fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// `answer` is given each request's head.
    pub(super) async fn serve(&self, host: &str, answer: impl Fn(&str) -> Answer + Send + Sync + 'static) -> Mock {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([host.into()]).unwrap().signed_by(&key, &self.0).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(plimsoll_client::install_crypto())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
        let (acceptor, answer) = (TlsAcceptor::from(Arc::new(config.unwrap())), Arc::new(answer));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mock = Mock { port: listener.local_addr().unwrap().port(), n_connections: Arc::default() };
        let n_connections = mock.n_connections.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                n_connections.fetch_add(1, Relaxed);
                tokio::spawn(converse(acceptor.accept(stream), answer.clone()));
            }
        });
        mock
    }
}

async fn converse(
    accept: tokio_rustls::Accept<tokio::net::TcpStream>,
    answer: Arc<impl Fn(&str) -> Answer>,
) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(accept.await?), String::new());
    while stream.read_line(&mut head).await? > 0 {
        if !head.ends_with("\r\n\r\n") {
            continue;
        }
        match answer(&std::mem::take(&mut head)) {
            Answer::Whole(code, body) => {
                let reply = format!("HTTP/1.1 {code} X\r\ncontent-length: {}\r\n\r\n{body}", body.len());
                stream.write_all(reply.as_bytes()).await?;
                stream.flush().await?;
            }
            Answer::Raw(first, next, pause) => {
                stream.write_all(first.as_bytes()).await?;
                loop {
                    stream.write_all(next.as_bytes()).await?;
                    tokio::time::sleep(pause).await;
                }
            }
            Answer::Never => {}
        }
    }
    Ok(())
}

pub(super) struct Cluster {
    pub(super) authority: Authority,
    pub(super) client: Client,
    pub(super) folder: TempDir,
}

impl Cluster {
    /// Its API server knows nothing, and its token is in the file `token`.
    pub(super) async fn new() -> Self {
        Self::answering(|_| Answer::Whole(404, String::new())).await
    }

    pub(super) async fn answering(api_server: impl Fn(&str) -> Answer + Send + Sync + 'static) -> Self {
        let (authority, folder) = (Authority::new("cluster"), TempDir::new().unwrap());
        let server = format!("https://127.0.0.1:{}", authority.serve("127.0.0.1", api_server).await.port);
        let kubeconfig = serde_json::json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": server, "certificate-authority": "ca"}}],
            "users": [{"name": "it", "user": {"tokenFile": "token"}}],
        });
        for (name, text) in [("config", kubeconfig.to_string()), ("ca", authority.0.pem()), ("token", "first".into())] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let source = Source { kubeconfig: Some(folder.path().join("config")), context: None };
        Self { authority, client: Client::connect(&source).await.unwrap(), folder }
    }

    pub(super) async fn collector(&self, settings: Scraping) -> Collector {
        Collector::new(&settings, &self.client).await.unwrap()
    }
}

pub(super) async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.expect(what);
}
