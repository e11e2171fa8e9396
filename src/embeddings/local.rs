//! A BERT sentence model, run on the CPU.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config, DTYPE};
use tokenizers::{Tokenizer, TruncationParams};

use super::download;
use crate::domain::Call;
use crate::error::{Error, Result};
use crate::process::workers;

/// The length that all-MiniLM-L6-v2 was trained on. The rest of a longer text is found only by keyword search.
const MAX_TOKENS: usize = 256;
/// A failure is cached for this long, so that without a network not every search waits for a download to fail.
const RETRY_INTERVAL: Duration = Duration::from_secs(300);

/// Caches the result of the latest attempt to load a model.
#[derive(Default)]
pub struct ModelCache(tokio::sync::Mutex<Option<LoadAttempt>>);

struct LoadAttempt {
    folder: String,
    finished: Instant,
    result: Result<Arc<SentenceModel>>,
}

impl ModelCache {
    /// An empty `folder` means the default model, which is downloaded once into the user's cache.
    pub async fn load(&self, call: &Arc<Call>, folder: &str) -> Result<Arc<SentenceModel>> {
        let mut last_attempt = self.0.lock().await;
        if let Some(attempt) = &*last_attempt
            && attempt.folder == folder
            && (attempt.result.is_ok() || attempt.finished.elapsed() < RETRY_INTERVAL)
        {
            return attempt.result.clone();
        }
        let result = load_uncached(call, folder).await;
        *last_attempt =
            Some(LoadAttempt { folder: folder.to_owned(), finished: Instant::now(), result: result.clone() });
        result
    }
}

async fn load_uncached(call: &Call, folder: &str) -> Result<Arc<SentenceModel>> {
    let path = if folder.is_empty() {
        download::default_model(call).await?
    } else {
        call.context.hub.layout().root.join(folder)
    };
    workers::run(move || match SentenceModel::load(&path) {
        Ok(model) => Ok(Arc::new(model)),
        Err(error) => Err(Error::failed(format!("the embedding model does not load: {error}"))),
    })
    .await
}

pub struct SentenceModel {
    bert: BertModel,
    tokenizer: Tokenizer,
}

impl SentenceModel {
    fn load(folder: &Path) -> tokenizers::Result<Self> {
        let [config, tokenizer, weights] = download::MODEL_FILES.map(|name| {
            let path = folder.join(name);
            std::fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))
        });
        let config: Config = serde_json::from_slice(&config?)?;
        let mut tokenizer = Tokenizer::from_bytes(tokenizer?)?;
        tokenizer.with_padding(None);
        tokenizer.with_truncation(Some(TruncationParams { max_length: MAX_TOKENS, ..Default::default() }))?;
        let weights = VarBuilder::from_buffered_safetensors(weights?, DTYPE, &Device::Cpu)?;
        Ok(Self { bert: BertModel::load(weights, &config)?, tokenizer })
    }

    pub fn embed(&self, text: &str) -> Result<Vec<f32>> {
        self.mean_token_vector(text).map_err(|error| Error::failed(format!("the embedding model failed: {error}")))
    }

    fn mean_token_vector(&self, text: &str) -> tokenizers::Result<Vec<f32>> {
        let encoding = self.tokenizer.encode(text, true)?;
        let token_ids = Tensor::new(encoding.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        let token_type_ids = token_ids.zeros_like()?;
        let token_vectors = self.bert.forward(&token_ids, &token_type_ids, None)?;
        Ok(token_vectors.mean(1)?.squeeze(0)?.to_vec1()?)
    }
}
