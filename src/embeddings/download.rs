//! Downloads the default embedding model from Hugging Face, or from the mirror in `HF_ENDPOINT`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::domain::{Call, Event};
use crate::error::{Context, Error, Result};
use crate::net;

const MODEL_REPOSITORY: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub const MODEL_FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// Returns the model's folder in the user's cache, after downloading any file that is missing from it.
pub async fn default_model(call: &Call) -> Result<PathBuf> {
    let cache = dirs::cache_dir().ok_or_else(|| Error::failed("there is no cache folder for the embedding model"))?;
    let folder = cache.join("hubrun/models").join(MODEL_REPOSITORY);
    let endpoint = call.context.hub.environment().get("HF_ENDPOINT", false).unwrap_or_else(|| DEFAULT_ENDPOINT.into());
    for name in MODEL_FILES {
        if folder.join(name).exists() {
            continue;
        }
        let url = format!("{}/{MODEL_REPOSITORY}/resolve/main/{name}", endpoint.trim_end_matches('/'));
        download_file(call, &url, &folder, name)
            .await
            .map_err(|error| error.about("the embedding model could not be downloaded"))?;
    }
    Ok(folder)
}

/// The file appears complete, or not at all. Progress is reported after each megabyte.
async fn download_file(call: &Call, url: &str, folder: &Path, name: &str) -> Result<()> {
    let client =
        net::builder_for(url).redirect(Default::default()).read_timeout(READ_TIMEOUT).build().context(|| name)?;
    let response = client.get(url).send().await.context(|| name)?;
    let mut response = response.error_for_status().context(|| name)?;
    std::fs::create_dir_all(folder).context(|| folder.display())?;
    let mut temp_file = NamedTempFile::new_in(folder).context(|| folder.display())?;
    let total_mb = response.content_length().map(|bytes| (bytes >> 20) as f64);
    let mut received_bytes = 0;
    let mut reported_mb = 0;
    while let Some(chunk) = response.chunk().await.context(|| name)? {
        temp_file.write_all(&chunk).context(|| folder.display())?;
        received_bytes += chunk.len();
        let received_mb = received_bytes >> 20;
        if received_mb > reported_mb {
            let text = Some("MB of the embedding model");
            call.context.emit(Event::Progress { done: received_mb as f64, total: total_mb, text });
            reported_mb = received_mb;
        }
    }
    temp_file.persist(folder.join(name)).context(|| folder.display())?;
    Ok(())
}
