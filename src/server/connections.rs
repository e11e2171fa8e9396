//! Accepts connections, and closes idle ones.

use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_http::timeout::RequestBodyTimeoutLayer;

/// How long a client may take to send a request's headers, or pause between requests or between chunks of a body.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const OPEN_FILE_LIMIT: u64 = 65_536;

/// Once `draining` is cancelled, this returns when the requests in flight have been answered.
pub async fn serve(listener: TcpListener, routes: Router, draining: &CancellationToken) {
    let service = TowerToHyperService::new(routes.layer(RequestBodyTimeoutLayer::new(IDLE_TIMEOUT)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    let connections = GracefulShutdown::new();
    // Only the first failure of a series is logged.
    let mut is_failing = false;
    while let Some(accepted) = draining.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, peer)) => {
                is_failing = false;
                // Without this, each event of a stream waits 40 ms for the client's acknowledgement.
                _ = stream.set_nodelay(true);
                let service = service.clone();
                let with_peer = service_fn(move |mut request: Request<Incoming>| {
                    request.extensions_mut().insert(peer);
                    service.call(request)
                });
                tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(stream), with_peer)));
            }
            Err(error) => {
                if !is_failing {
                    tracing::warn!("cannot accept a connection: {error}");
                }
                is_failing = true;
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
    drop(listener);
    connections.shutdown().await;
}

/// Raises the soft limit on open files, since the usual one, 1,024, is below `limits.calls`.
pub fn raise_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let target = maximum.map_or(OPEN_FILE_LIMIT, |hard_limit| hard_limit.min(OPEN_FILE_LIMIT));
    if current.is_some_and(|current| current < target) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(target), maximum });
    }
}
