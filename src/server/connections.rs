//! Accepts connections, and closes those that say nothing.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_http::timeout::RequestBodyTimeoutLayer;

/// How long a client may take over a request's headers, between requests, or between pieces of a body.
const IDLE: Duration = Duration::from_secs(30);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const WANTED_FILES: u64 = 65_536;

/// Once `draining` is cancelled, it ends when the requests under way have been answered.
pub async fn serve(listener: TcpListener, routes: Router, draining: &CancellationToken) {
    let service = TowerToHyperService::new(routes.layer(RequestBodyTimeoutLayer::new(IDLE)));
    let (mut http, open, mut is_failing) = (http1::Builder::new(), GracefulShutdown::new(), false);
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    while let Some(accepted) = draining.run_until_cancelled(listener.accept()).await {
        let was_failing = std::mem::replace(&mut is_failing, accepted.is_err());
        match accepted {
            Ok((stream, _)) => {
                // Without this, each event of a stream waits 40 ms for the client's acknowledgement.
                _ = stream.set_nodelay(true);
                tokio::spawn(open.watch(http.serve_connection(TokioIo::new(stream), service.clone())));
            }
            Err(error) => {
                if !was_failing {
                    tracing::warn!("cannot accept a connection: {error}");
                }
                tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
            }
        }
    }
    drop(listener);
    open.shutdown().await;
}

/// The usual soft limit, 1,024, is below `limits.calls`.
pub fn raise_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(WANTED_FILES, |most| most.min(WANTED_FILES));
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
