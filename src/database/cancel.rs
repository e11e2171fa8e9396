//! Asks the server to end a connection's statement.
//!
//! libpq keeps the request's own connection open until the server closes it, and tokio-postgres does not. pgbouncer
//! drops a request whose client has left, and 1.18 can crash on one.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::TryFutureExt;
use futures::future::{MapOk, join_all};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::CancelToken;
use tokio_postgres::config::Host;
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};

use crate::store::DatabaseUrl;

const TIMEOUT: Duration = Duration::from_secs(5);

/// The token does not say which of the URL's hosts it is for. The others ignore it.
pub async fn cancel_statement(url: &DatabaseUrl, token: &CancelToken) {
    let requests = url.config.get_hosts().iter().enumerate().map(|(index, host)| async move {
        let port = url.port(index);
        match host {
            Host::Tcp(name) => {
                let socket = match url.config.get_hostaddrs().get(index) {
                    Some(address) => TcpStream::connect((*address, port)).await,
                    None => TcpStream::connect((name.as_str(), port)).await,
                };
                send(url, token, name, socket.ok()?).await
            }
            Host::Unix(folder) => {
                let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await;
                send(url, token, "localhost", socket.ok()?).await
            }
        }
    });
    _ = tokio::time::timeout(TIMEOUT, join_all(requests)).await;
}

async fn send<S>(url: &DatabaseUrl, token: &CancelToken, host: &str, socket: S) -> Option<()>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let tls = MakeTlsConnect::<WaitForClose<S>>::make_tls_connect(&mut url.tls.clone(), host).ok()?;
    token.cancel_query_raw(WaitForClose(socket), WaitForClose(tls)).await.ok()
}

/// A stream whose shutdown waits for the other side to close it, or a TLS connector that makes one.
struct WaitForClose<T>(T);

impl<S: AsyncRead + Unpin> AsyncRead for WaitForClose<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for WaitForClose<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        // The server sends no answer, so any read that ends means that it is done.
        _ = ready!(self.poll_read(context, &mut ReadBuf::new(&mut [0])));
        Poll::Ready(Ok(()))
    }
}

impl<S: TlsStream + Unpin> TlsStream for WaitForClose<S> {
    fn channel_binding(&self) -> ChannelBinding {
        self.0.channel_binding()
    }
}

impl<S, T: TlsConnect<S>> TlsConnect<S> for WaitForClose<T> {
    type Stream = WaitForClose<T::Stream>;
    type Error = T::Error;
    type Future = MapOk<T::Future, fn(T::Stream) -> Self::Stream>;

    fn connect(self, socket: S) -> Self::Future {
        self.0.connect(socket).map_ok(WaitForClose)
    }
}
