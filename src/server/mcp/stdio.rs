//! The stdio transport: one client on stdin and stdout.
//!
//! One task reads stdin. It starts a task for each call, and pipes the other messages to rmcp. All output is queued
//! for one task that writes stdout.

use std::sync::Arc;

use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::exchange::Exchange;
use super::handler::McpHandler;
use super::message::{self, IncomingMessage, RpcResponse};
use super::session::{Routed, ServerSession};
use crate::domain::{Caller, Dispatcher};
use crate::error::{Context, Result};
use crate::hub::Hub;
use crate::server::FLUSH_TIMEOUT;
use crate::value::ByteSize;

const RMCP_PIPE_BYTES: usize = 256 << 10;
const READ_BUFFER_BYTES: usize = 64 << 10;
/// Reading pauses while this many lines wait to be written.
const MAX_QUEUED_LINES: usize = 1024;

/// Serves until the client disconnects or `stop` is cancelled.
pub async fn serve(hub: &Hub, caller: Caller, stop: CancellationToken) -> Result<()> {
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    let max_line_bytes = hub.snapshot().limits().request.0;
    let (to_rmcp, rmcp_input) = tokio::io::duplex(RMCP_PIPE_BYTES);
    let (rmcp_output, from_rmcp) = tokio::io::duplex(RMCP_PIPE_BYTES);
    let handler = McpHandler::new(hub.clone(), Some(caller));
    let (output, queued_lines) = mpsc::channel(MAX_QUEUED_LINES);
    let session = handler.stdio_session.clone();

    let reader =
        tokio::spawn(read_messages(stdin, max_line_bytes, handler.clone(), session.clone(), to_rmcp, output.clone()));
    tokio::spawn(forward_rmcp_output(from_rmcp, output));
    let writer = tokio::spawn(write_lines(stdout, queued_lines));

    let transport = AsyncRwTransport::new_server(rmcp_input, rmcp_output).with_max_line_length(max_line_bytes);
    let result = match handler.serve_with_ct(transport, stop).await {
        Ok(running) => running.waiting().await.map(drop).context(|| "the MCP connection broke"),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error).context(|| "the MCP client's handshake failed"),
    };
    reader.abort();
    session.abandon_requests();
    // Calls that came before the end of the input are still answered.
    hub.close().await;
    _ = tokio::time::timeout(FLUSH_TIMEOUT, writer).await;
    result
}

/// Reads and routes messages. Returns, always with `None`, when the input, the output or rmcp's pipe closes.
async fn read_messages(
    input: impl AsyncRead + Unpin,
    max_line_bytes: usize,
    handler: McpHandler,
    session: Arc<ServerSession>,
    mut to_rmcp: DuplexStream,
    output: mpsc::Sender<Vec<u8>>,
) -> Option<()> {
    let caller = handler.stdio_caller.clone()?;
    let mut input = BufReader::with_capacity(READ_BUFFER_BYTES, input);
    let mut line = Vec::new();
    let mut has_rmcp_started = false;
    loop {
        let parsed = match read_line(&mut input, max_line_bytes, &mut line).await? {
            LineStatus::TooLong => Err(too_long_response(max_line_bytes)),
            LineStatus::Complete if line.trim_ascii().is_empty() => continue,
            LineStatus::Complete => IncomingMessage::parse(&line),
        };
        // rmcp ends the connection if the first message that it sees is a notification.
        let is_early_notification =
            !has_rmcp_started && matches!(parsed, Ok(IncomingMessage::Other { is_request: false, .. }));
        let error_response = match parsed.map(|message| session.route(message)) {
            Ok(Routed::Call(request)) => {
                let id = request.id.clone();
                match Exchange::begin(&handler, caller.clone(), Some(session.clone()), request, true) {
                    Ok(exchange) => {
                        // This waits for space in the queue, so that a client that does not read starts no more calls.
                        drop(output.reserve().await.ok()?);
                        tokio::spawn(send_replies(exchange, output.clone()));
                        continue;
                    }
                    Err(error) => RpcResponse::new(id, Err(error)),
                }
            }
            Ok(Routed::ToRmcp) if !is_early_notification => {
                has_rmcp_started = true;
                to_rmcp.write_all(message::without_bom(&line).trim_ascii()).await.ok()?;
                to_rmcp.write_all(b"\n").await.ok()?;
                continue;
            }
            Ok(Routed::ToRmcp | Routed::Handled) => continue,
            Err(response) => *response,
        };
        output.send(message::to_line(&error_response)).await.ok()?;
    }
}

fn too_long_response(max_line_bytes: usize) -> Box<RpcResponse> {
    let message =
        format!("the message is over {}; to allow more, raise the hub's `limits.request`", ByteSize(max_line_bytes));
    Box::new(RpcResponse::new(None, Err(ErrorData::invalid_request(message, None))))
}

enum LineStatus {
    Complete,
    TooLong,
}

/// Returns `None` at the end of the input. A line that is too long is read to its end and discarded.
async fn read_line(
    input: &mut BufReader<impl AsyncRead + Unpin>,
    max_bytes: usize,
    line: &mut Vec<u8>,
) -> Option<LineStatus> {
    let mut status = LineStatus::Complete;
    loop {
        line.clear();
        let length = input.take(max_bytes as u64 + 1).read_until(b'\n', line).await.ok()?;
        if length == 0 {
            return None;
        }
        if length <= max_bytes || line.ends_with(b"\n") {
            return Some(status);
        }
        status = LineStatus::TooLong;
    }
}

async fn send_replies(mut exchange: Exchange, output: mpsc::Sender<Vec<u8>>) {
    while let Some(reply) = exchange.next().await {
        if output.send(reply.to_line()).await.is_err() {
            return;
        }
    }
}

async fn forward_rmcp_output(from_rmcp: DuplexStream, output: mpsc::Sender<Vec<u8>>) {
    let mut from_rmcp = BufReader::new(from_rmcp);
    let mut line = Vec::new();
    while let Ok(1..) = from_rmcp.read_until(b'\n', &mut line).await {
        _ = output.send(std::mem::take(&mut line)).await;
    }
}

/// Lines that are ready together are written together.
async fn write_lines(mut output: impl AsyncWrite + Unpin, mut lines: mpsc::Receiver<Vec<u8>>) -> std::io::Result<()> {
    let mut batch = Vec::new();
    while lines.recv_many(&mut batch, MAX_QUEUED_LINES).await > 0 {
        output.write_all(&batch.concat()).await?;
        output.flush().await?;
        batch.clear();
    }
    Ok(())
}
