//! One client that stays connected, and exchanges messages as lines of JSON.
//!
//! A task is started for each call, and the other messages are piped to rmcp. All output goes into one queue.

use std::sync::Arc;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::exchange::Exchange;
use super::handler::McpHandler;
use super::message::{self, IncomingMessage, RpcResponse};
use super::session::{Routed, ServerSession};
use crate::domain::{Caller, Dispatcher};
use crate::error::{Context, Result};
use crate::hub::Hub;

const RMCP_PIPE_BYTES: usize = 256 << 10;
/// Reading pauses while this many lines wait to be written.
pub const MAX_QUEUED_LINES: usize = 1024;

/// Dropping it ends the client's input.
pub struct Connection {
    handler: McpHandler,
    caller: Arc<Caller>,
    to_rmcp: DuplexStream,
    output: mpsc::Sender<Vec<u8>>,
    has_rmcp_started: bool,
}

impl Connection {
    /// Also returns the future that runs rmcp, until the input ends or `stop` is cancelled.
    pub fn open(
        hub: &Hub,
        caller: Caller,
        output: mpsc::Sender<Vec<u8>>,
        stop: CancellationToken,
    ) -> (Self, impl Future<Output = Result<()>> + use<>) {
        let (to_rmcp, rmcp_input) = tokio::io::duplex(RMCP_PIPE_BYTES);
        let (rmcp_output, from_rmcp) = tokio::io::duplex(RMCP_PIPE_BYTES);
        tokio::spawn(forward_rmcp_output(from_rmcp, output.clone()));
        let max_line_bytes = hub.snapshot().limits().request.0;
        let transport = AsyncRwTransport::new_server(rmcp_input, rmcp_output).with_max_line_length(max_line_bytes);
        let caller = Arc::new(caller);
        let handler = McpHandler::new(hub.clone(), Some(caller.clone()));
        let connection = Self { handler: handler.clone(), caller, to_rmcp, output, has_rmcp_started: false };
        let serving = async move {
            match handler.serve_with_ct(transport, stop).await {
                Ok(running) => running.waiting().await.map(drop).context(|| "the MCP connection broke"),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(error).context(|| "the MCP client's handshake failed"),
            }
        };
        (connection, serving)
    }

    pub fn session(&self) -> Arc<ServerSession> {
        self.handler.connection_session.clone()
    }

    /// Routes one message. Returns `None` if the output or rmcp's pipe has closed.
    pub async fn receive(&mut self, line: &[u8]) -> Option<()> {
        let message = match IncomingMessage::parse(line) {
            Ok(message) => message,
            Err(response) => return self.respond(&response).await,
        };
        // rmcp ends the connection if the first message that it sees is a notification.
        let is_early_notification =
            !self.has_rmcp_started && matches!(message, IncomingMessage::Other { is_request: false, .. });
        match self.handler.connection_session.route(message) {
            Routed::Call(request) => {
                let id = request.id.clone();
                let exchange =
                    match Exchange::begin(&self.handler, self.caller.clone(), Some(self.session()), request, true) {
                        Ok(exchange) => exchange,
                        Err(error) => return self.respond(&RpcResponse::new(id, Err(error))).await,
                    };
                // This waits for space in the queue, so that a client that does not read starts no more calls.
                drop(self.output.reserve().await.ok()?);
                tokio::spawn(send_replies(exchange, self.output.clone()));
            }
            Routed::ToRmcp if !is_early_notification => {
                self.has_rmcp_started = true;
                self.to_rmcp.write_all(message::without_bom(line).trim_ascii()).await.ok()?;
                self.to_rmcp.write_all(b"\n").await.ok()?;
            }
            Routed::ToRmcp | Routed::Handled => {}
        }
        Some(())
    }

    pub async fn respond(&self, response: &RpcResponse) -> Option<()> {
        self.output.send(message::to_line(response)).await.ok()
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
