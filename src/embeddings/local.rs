//! A BERT sentence model, run on the CPU.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use candle_core::{Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config, DTYPE};
use tokenizers::{Tokenizer, TruncationParams};

use super::fetch;
use crate::domain::Call;
use crate::error::{Error, Result};
use crate::process::workers;

/// What all-MiniLM-L6-v2 was trained on. The rest of a longer text is found by its words only.
const MOST_TOKENS: usize = 256;
/// Without a network, not every search should wait for a download to fail.
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Loader(tokio::sync::Mutex<Option<Tried>>);

struct Tried {
    folder: String,
    time: Instant,
    model: Result<Arc<Bert>>,
}

impl Loader {
    /// With no `folder`, the default model is fetched once into the user's cache.
    pub async fn load(&self, call: &Arc<Call>, folder: &str) -> Result<Arc<Bert>> {
        let mut last = self.0.lock().await;
        let holds =
            |tried: &&Tried| tried.folder == folder && (tried.model.is_ok() || tried.time.elapsed() < TRY_AGAIN_AFTER);
        if let Some(tried) = last.as_ref().filter(holds) {
            return tried.model.clone();
        }
        let model = async {
            let path = if folder.is_empty() {
                fetch::default_model(call).await?
            } else {
                call.context.hub.layout().root.join(folder)
            };
            let unusable = |error| Error::failed(format!("the embedding model does not load: {error}"));
            workers::run(move || Bert::load(&path).map(Arc::new).map_err(unusable)).await
        };
        last.insert(Tried { folder: folder.to_owned(), model: model.await, time: Instant::now() }).model.clone()
    }
}

pub struct Bert {
    model: BertModel,
    tokenizer: Tokenizer,
}

impl Bert {
    fn load(folder: &Path) -> tokenizers::Result<Self> {
        let read = |name| {
            std::fs::read(folder.join(name)).map_err(|error| format!("{}: {error}", folder.join(name).display()))
        };
        let [config, tokenizer, weights] = fetch::FILES.map(read);
        let config: Config = serde_json::from_slice(&config?)?;
        let mut tokenizer = Tokenizer::from_bytes(tokenizer?)?;
        tokenizer
            .with_padding(None)
            .with_truncation(Some(TruncationParams { max_length: MOST_TOKENS, ..Default::default() }))?;
        Ok(Self {
            model: BertModel::load(VarBuilder::from_buffered_safetensors(weights?, DTYPE, &Device::Cpu)?, &config)?,
            tokenizer,
        })
    }

    /// The mean of its tokens' vectors.
    pub fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let embed = || -> tokenizers::Result<_> {
            let tokens = Tensor::new(self.tokenizer.encode(text, true)?.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
            Ok(self.model.forward(&tokens, &tokens.zeros_like()?, None)?.mean(1)?.squeeze(0)?.to_vec1()?)
        };
        embed().map_err(|error| Error::failed(format!("the embedding model failed: {error}")))
    }
}
