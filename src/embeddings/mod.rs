//! Text embeddings, for searching memories by meaning. `HUBRUN_EMBEDDINGS` selects a provider's endpoint or, with the
//! `embeddings` feature, a model that runs in this process.
//!
//! - [`Embeddings`] caches the local model, and provides an [`Embedder`] for the current setting.
//! - [`Embedder`] turns texts into vectors with one model.

#[cfg(feature = "embeddings")]
mod download;
#[cfg(feature = "embeddings")]
mod local;

use std::sync::Arc;

use crate::agent::Endpoint;
use crate::domain::{Call, Model};
use crate::error::{Error, Result};

const DEFAULT_MODEL_NAME: &str = "all-MiniLM-L6-v2";
const SETUP_HINT: &str = "set HUBRUN_EMBEDDINGS to a folder that contains the model, or to openai/NAME or ollama/NAME";

#[derive(Default)]
pub struct Embeddings {
    #[cfg(feature = "embeddings")]
    model_cache: local::ModelCache,
}

pub struct Embedder {
    /// The model's name, which is stored with each vector. Vectors from different models cannot be compared.
    pub name: String,
    backend: EmbeddingBackend,
}

enum EmbeddingBackend {
    Endpoint(Endpoint),
    #[cfg(feature = "embeddings")]
    Local(Arc<local::SentenceModel>),
}

impl Embeddings {
    pub async fn embedder(&self, call: &Arc<Call>) -> Result<Embedder> {
        let environment = call.context.hub.environment();
        let setting = environment.setting("HUBRUN_EMBEDDINGS").unwrap_or_default();
        let backend = match Model::parse(&setting) {
            Ok(model) => EmbeddingBackend::Endpoint(Endpoint::new(environment, &model)?),
            Err(_) if setting.eq_ignore_ascii_case("off") => return Err(Error::failed("HUBRUN_EMBEDDINGS is off")),
            #[cfg(feature = "embeddings")]
            Err(_) => EmbeddingBackend::Local(
                self.model_cache.load(call, &setting).await.map_err(|error| error.hint(SETUP_HINT))?,
            ),
            #[cfg(not(feature = "embeddings"))]
            Err(_) => return Err(Error::failed("this build has no built-in embedding model").hint(SETUP_HINT)),
        };
        let name = if setting.is_empty() { DEFAULT_MODEL_NAME.into() } else { setting };
        Ok(Embedder { name, backend })
    }
}

impl Embedder {
    /// Returns a unit vector for each text.
    pub async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        let mut vectors = match &self.backend {
            EmbeddingBackend::Endpoint(endpoint) => endpoint.embed(&texts).await?,
            #[cfg(feature = "embeddings")]
            EmbeddingBackend::Local(model) => {
                let model = model.clone();
                crate::process::workers::run(move || texts.iter().map(|text| model.embed(text)).collect()).await?
            }
        };
        for vector in &mut vectors {
            normalize(vector);
        }
        Ok(vectors)
    }
}

fn normalize(vector: &mut [f32]) {
    let sum_of_squares: f32 = vector.iter().map(|component| component * component).sum();
    let length = sum_of_squares.sqrt().max(f32::MIN_POSITIVE);
    for component in vector {
        *component /= length;
    }
}
