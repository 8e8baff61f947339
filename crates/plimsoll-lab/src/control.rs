//! What a command asks of a lab's supervisor: one line of JSON each way, over a socket in the lab's folder.

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::folder::Folder;
use crate::real::Machine;

pub(crate) const SOCKET: &str = "control.sock";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Request {
    /// Answered once the control plane has been started.
    Ping,
    Restart(String),
    /// Registers this Node, and starts a machine for it.
    AddMachine {
        machine: Machine,
        node: serde_json::Value,
    },
    RemoveMachine(String),
    StopMachine(String),
    StartMachine(String),
    /// An archive in the lab's `images`.
    ImportImage(String),
}

type Reply = Result<(), String>;

pub(crate) async fn ask(folder: &Folder, request: &Request) -> Result<()> {
    let mut stream = BufReader::new(connect(folder).await.context("the lab's supervisor does not answer")?);
    stream.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes()).await?;
    let mut line = String::new();
    _ = stream.read_line(&mut line).await;
    let reply: Reply = serde_json::from_str(&line).map_err(|_| anyhow!("the lab's supervisor stopped"))?;
    reply.map_err(anyhow::Error::msg)
}

async fn connect(folder: &Folder) -> std::io::Result<UnixStream> {
    // A socket's path may be only about 100 bytes long, and the folder's can be longer.
    if cfg!(target_os = "linux") {
        let directory = std::fs::File::open(folder.path())?;
        return UnixStream::connect(format!("/proc/self/fd/{}/{SOCKET}", std::os::fd::AsRawFd::as_raw_fd(&directory)))
            .await;
    }
    UnixStream::connect(folder.join(SOCKET)).await
}

/// Reads one request, and sends back what came of it.
pub(crate) async fn answer(stream: UnixStream, handle: impl AsyncFnOnce(Request) -> Result<()>) -> Result<()> {
    let (mut stream, mut line) = (BufReader::new(stream), String::new());
    tokio::time::timeout(std::time::Duration::from_secs(5), stream.read_line(&mut line)).await??;
    let outcome = match serde_json::from_str(&line) {
        Ok(request) => handle(request).await,
        Err(_) => Err(anyhow!("the lab was started by an older Plimsoll, which cannot do this; bring it down and up")),
    };
    let reply: Reply = outcome.map_err(|error| format!("{error:#}"));
    Ok(stream.write_all(format!("{}\n", serde_json::to_string(&reply)?).as_bytes()).await?)
}
