//! `/v1`: agents as models, for front ends that use OpenAI's chat completions API. The agent brings its tools.

mod completions;
mod errors;
mod models;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};

use super::ServerState;

pub fn routes() -> Router<Arc<ServerState>> {
    Router::new()
        .route("/models", get(models::list))
        .route("/models/{id}", get(models::retrieve))
        .route("/chat/completions", post(completions::complete))
        .fallback(errors::no_such_route)
        .layer(axum::middleware::map_response(errors::reshape))
}
