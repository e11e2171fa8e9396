//! The stdio transport: one client on stdin and stdout. One task reads, and another writes.

use rmcp::ErrorData;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, MAX_QUEUED_LINES};
use super::message::RpcResponse;
use crate::domain::{Caller, Dispatcher};
use crate::error::Result;
use crate::hub::Hub;
use crate::server::FLUSH_TIMEOUT;
use crate::value::ByteSize;

const READ_BUFFER_BYTES: usize = 64 << 10;

/// Serves until the client disconnects or `stop` is cancelled.
pub async fn serve(hub: &Hub, caller: Caller, stop: CancellationToken) -> Result<()> {
    let (stdin, stdout) = rmcp::transport::io::stdio_pipes();
    let (output, queued_lines) = mpsc::channel(MAX_QUEUED_LINES);
    let (connection, serving) = Connection::open(hub, caller, output, stop);
    let session = connection.session();
    let reader = tokio::spawn(read_messages(stdin, hub.snapshot().limits().request.0, connection));
    let writer = tokio::spawn(write_lines(stdout, queued_lines));

    let result = serving.await;
    reader.abort();
    session.abandon_requests();
    // Calls that came before the end of the input are still answered.
    hub.close().await;
    _ = tokio::time::timeout(FLUSH_TIMEOUT, writer).await;
    result
}

/// Returns, always with `None`, when the input or the connection closes.
async fn read_messages(input: impl AsyncRead + Unpin, max_line_bytes: usize, mut connection: Connection) -> Option<()> {
    let mut input = BufReader::with_capacity(READ_BUFFER_BYTES, input);
    let mut line = Vec::new();
    loop {
        match read_line(&mut input, max_line_bytes, &mut line).await? {
            LineStatus::TooLong => connection.respond(&too_long_response(max_line_bytes)).await?,
            LineStatus::Complete if line.trim_ascii().is_empty() => {}
            LineStatus::Complete => connection.receive(&line).await?,
        }
    }
}

fn too_long_response(max_line_bytes: usize) -> RpcResponse {
    let message =
        format!("the message is over {}; to allow more, raise the hub's `limits.request`", ByteSize(max_line_bytes));
    RpcResponse::new(None, Err(ErrorData::invalid_request(message, None)))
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
