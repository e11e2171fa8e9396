//! Text as vectors, from a model in this process or from an endpoint. `HUBRUN_EMBEDDINGS` says which.

#[cfg(feature = "embeddings")]
mod fetch;
#[cfg(feature = "embeddings")]
mod local;

use std::sync::Arc;

use crate::agent::Endpoint;
use crate::domain::{Call, Model};
use crate::error::{Error, Result};

const HINT: &str = "set HUBRUN_EMBEDDINGS to a folder that holds the model, or to openai/NAME or ollama/NAME";

#[derive(Default)]
pub struct Embeddings {
    #[cfg(feature = "embeddings")]
    local: local::Loader,
}

pub struct Embedder {
    /// Vectors from different models cannot be compared.
    pub name: String,
    source: Source,
}

enum Source {
    Endpoint(Endpoint),
    #[cfg(feature = "embeddings")]
    Local(Arc<local::Bert>),
}

impl Embeddings {
    pub async fn embedder(&self, call: &Arc<Call>) -> Result<Embedder> {
        let environment = call.context.hub.environment();
        let setting = environment.setting("HUBRUN_EMBEDDINGS").unwrap_or_default();
        let source = match Model::parse(&setting) {
            Ok(model) => Source::Endpoint(Endpoint::new(environment, model)?),
            Err(_) if setting.eq_ignore_ascii_case("off") => return Err(Error::failed("HUBRUN_EMBEDDINGS is off")),
            #[cfg(feature = "embeddings")]
            Err(_) => Source::Local(self.local.load(call, &setting).await.map_err(|error| error.hint(HINT))?),
            #[cfg(not(feature = "embeddings"))]
            Err(_) => return Err(Error::failed("this build has no embedding model of its own").hint(HINT)),
        };
        Ok(Embedder { name: if setting.is_empty() { "all-MiniLM-L6-v2".into() } else { setting }, source })
    }
}

impl Embedder {
    /// A vector of length 1 for each text.
    pub async fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>> {
        let mut vectors = match &self.source {
            Source::Endpoint(endpoint) => endpoint.embed(&texts).await?,
            #[cfg(feature = "embeddings")]
            Source::Local(model) => {
                let model = model.clone();
                crate::process::workers::run(move || texts.iter().map(|text| model.embed(text)).collect()).await?
            }
        };
        for vector in &mut vectors {
            let length = vector.iter().map(|number| number * number).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
            vector.iter_mut().for_each(|number| *number /= length);
        }
        Ok(vectors)
    }
}
