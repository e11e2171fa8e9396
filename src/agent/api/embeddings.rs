//! OpenAI's embeddings API, which Ollama and most other servers also implement.

use reqwest::Method;

use super::{Endpoint, http};
use crate::domain::Provider;
use crate::error::{Error, Result};
use crate::value::{Value, json};

impl Endpoint {
    /// Returns a vector for each text.
    pub async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        if self.model.provider == Provider::Anthropic {
            return Err(Error::invalid("Anthropic has no embeddings").hint("use openai/NAME or ollama/NAME"));
        }
        let request = json!({ "model": self.model.name(), "input": texts });
        let response = http::send_with_retries(|| Ok(self.request(Method::POST, "embeddings")?.json(&request))).await?;
        let body: Value = response.json().await.unwrap_or_default();
        let to_vector = |item: &Value| serde_json::from_value(item["embedding"].clone()).ok();
        let vectors: Vec<_> = body["data"].as_array().into_iter().flatten().filter_map(to_vector).collect();
        if vectors.len() != texts.len() {
            return Err(Error::failed("the endpoint's reply contains no embeddings"));
        }
        Ok(vectors)
    }
}
