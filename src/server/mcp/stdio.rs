//! One client on stdin and stdout.

use std::sync::Arc;

use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::McpHandler;
use super::exchange::Exchange;
use super::message::{self, IncomingMessage, RpcResponse};
use super::session::{Routed, ServerSession};
use crate::domain::{Caller, Dispatcher};
use crate::error::{Context, Result};
use crate::hub::Hub;
use crate::value::ByteSize;

const PIPE_BYTES: usize = 256 << 10;
/// When this many lines wait to be written, no more are read.
const BACKLOG: usize = 1024;

/// Serves until the client goes away, or until `stop`.
pub async fn serve(hub: &Hub, caller: Caller, stop: CancellationToken) -> Result<()> {
    let ((input, output), largest) = (rmcp::transport::io::stdio_pipes(), hub.snapshot().limits().request.0);
    let ((to_rmcp, rmcp_input), (rmcp_output, from_rmcp)) =
        (tokio::io::duplex(PIPE_BYTES), tokio::io::duplex(PIPE_BYTES));
    let (mcp, (lines, to_write)) = (McpHandler::new(hub.clone(), Some(caller)), mpsc::channel(BACKLOG));
    let session = Arc::<ServerSession>::default();
    let reading = tokio::spawn(read(input, largest, mcp.clone(), session.clone(), to_rmcp, lines.clone()));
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
    session.abandon_requests();
    // Calls that came before the end of the input are still answered.
    hub.close().await;
    _ = tokio::time::timeout(super::super::FLUSH_TIMEOUT, writing).await;
    served
}

async fn read(
    input: impl AsyncRead + Unpin,
    largest: usize,
    mcp: McpHandler,
    session: Arc<ServerSession>,
    mut rmcp: DuplexStream,
    lines: mpsc::Sender<Vec<u8>>,
) -> Option<()> {
    let caller = mcp.caller.clone()?;
    let mut input = BufReader::with_capacity(64 << 10, input);
    let mut line = Vec::new();
    let mut has_rmcp_begun = false;
    loop {
        let parsed = match read_line(&mut input, largest, &mut line).await? {
            Line::TooLong => {
                let problem =
                    format!("the message is over {}; the hub's `limits.request` sets this", ByteSize(largest));
                Err(Box::new(RpcResponse::new(None, Err(ErrorData::invalid_request(problem, None)))))
            }
            Line::Whole if line.trim_ascii().is_empty() => continue,
            Line::Whole => IncomingMessage::parse(&line),
        };
        // rmcp ends the connection if the first message that it sees is a notification.
        let is_early = !has_rmcp_begun && matches!(parsed, Ok(IncomingMessage::Other { is_request: false, .. }));
        let refusal = match parsed.map(|message| session.route(message)) {
            Ok(Routed::Call(request)) => {
                let id = request.id.clone();
                match Exchange::begin(&mcp, caller.clone(), Some(session.clone()), request, true) {
                    Ok(exchange) => {
                        drop(lines.reserve().await.ok()?);
                        tokio::spawn(send_replies(exchange, lines.clone()));
                        continue;
                    }
                    Err(error) => RpcResponse::new(id, Err(error)),
                }
            }
            Ok(Routed::ToRmcp) if !is_early => {
                has_rmcp_begun = true;
                rmcp.write_all(message::without_bom(&line).trim_ascii()).await.ok()?;
                rmcp.write_all(b"\n").await.ok()?;
                continue;
            }
            Ok(Routed::ToRmcp | Routed::Handled) => continue,
            Err(response) => *response,
        };
        lines.send(message::to_line(&refusal)).await.ok()?;
    }
}

enum Line {
    Whole,
    TooLong,
}

/// Gives nothing at the end of the input. A line that is too long is read to its end, and not kept.
async fn read_line(input: &mut BufReader<impl AsyncRead + Unpin>, largest: usize, line: &mut Vec<u8>) -> Option<Line> {
    let mut kind = Line::Whole;
    loop {
        line.clear();
        let length = input.take(largest as u64 + 1).read_until(b'\n', line).await.ok().filter(|length| *length > 0)?;
        if length <= largest || line.ends_with(b"\n") {
            return Some(kind);
        }
        kind = Line::TooLong;
    }
}

async fn send_replies(mut exchange: Exchange, lines: mpsc::Sender<Vec<u8>>) {
    while let Some(reply) = exchange.next().await {
        if lines.send(reply.to_line()).await.is_err() {
            return;
        }
    }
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
