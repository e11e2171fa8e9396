//! One client on stdin and stdout. Plain calls are answered here, and every other line is passed on to rmcp.

use std::sync::Arc;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Mcp, Plain, Shortcut};
use crate::domain::{Caller, Dispatch};
use crate::error::{Context, Result};
use crate::hub::Hub;
use crate::value::Value;

const PIPE_BYTES: usize = 256 << 10;
/// When this many lines wait to be written, no more are read.
const BACKLOG: usize = 1024;

/// Serves until the client goes away, or until `stop`.
pub async fn serve(hub: &Hub, caller: Caller, stop: CancellationToken) -> Result<()> {
    let ((input, output), largest) = (rmcp::transport::io::stdio_pipes(), hub.snapshot().limits().request.0);
    let ((to_rmcp, rmcp_input), (rmcp_output, from_rmcp)) =
        (tokio::io::duplex(PIPE_BYTES), tokio::io::duplex(PIPE_BYTES));
    let (mcp, (lines, to_write)) = (Mcp::new(hub.clone(), Some(caller)), mpsc::channel(BACKLOG));
    let reading = tokio::spawn(read(input, largest, mcp.clone(), to_rmcp, lines.clone()));
    tokio::spawn(async move {
        let (mut from_rmcp, mut line) = (BufReader::new(from_rmcp), Vec::new());
        while let Ok(1..) = from_rmcp.read_until(b'\n', &mut line).await {
            _ = lines.send(std::mem::take(&mut line)).await;
        }
    });
    let writing = tokio::spawn(write(output, to_write));
    let served = match mcp
        .serve_with_ct(AsyncRwTransport::new_server(rmcp_input, rmcp_output).with_max_line_length(largest), stop)
        .await
    {
        Ok(running) => running.waiting().await.map(drop).context(|| "the MCP connection broke"),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context(|| "the MCP client did not begin as the protocol says"),
    };
    reading.abort();
    // Calls that came before the end of the input are still answered.
    hub.close().await;
    _ = tokio::time::timeout(super::super::LAST_WRITES, writing).await;
    served
}

async fn read(
    input: impl AsyncRead + Unpin,
    largest: usize,
    mcp: Mcp,
    mut rmcp: DuplexStream,
    lines: mpsc::Sender<Vec<u8>>,
) -> Option<()> {
    let (mut input, mut line, shortcut) =
        (BufReader::with_capacity(64 << 10, input), Vec::new(), Arc::<Shortcut>::default());
    let (caller, mut in_plain_session, mut in_long_line) = (mcp.caller.clone()?, false, false);
    while (&mut input).take(largest as u64).read_until(b'\n', &mut line).await.ok()? > 0 {
        let is_whole = !std::mem::replace(&mut in_long_line, !line.ends_with(b"\n")) && !in_long_line;
        match shortcut.read(&line).filter(|call| is_whole && (call.is_modern || in_plain_session)) {
            Some(call) => {
                let (room, answer) = (lines.clone(), shortcut.answer(mcp.clone(), caller.clone(), call));
                drop(lines.reserve().await.ok()?);
                tokio::spawn(async move {
                    let mut line = serde_json::to_vec(&answer.await?).ok()?;
                    line.push(b'\n');
                    room.send(line).await.ok()
                });
            }
            None => {
                let begins =
                    serde_json::from_slice::<Value>(&line).is_ok_and(|message| message["method"] == "initialize");
                in_plain_session = (in_plain_session || begins) && !Plain::ends_with(&line);
                rmcp.write_all(&line).await.ok()?;
            }
        }
        line.clear();
    }
    None
}

/// Lines that are ready together are written together.
async fn write(mut output: impl AsyncWrite + Unpin, mut lines: mpsc::Receiver<Vec<u8>>) -> std::io::Result<()> {
    let mut ready = Vec::new();
    while lines.recv_many(&mut ready, BACKLOG).await > 0 {
        output.write_all(&ready.concat()).await?;
        output.flush().await?;
        ready.clear();
    }
    Ok(())
}
