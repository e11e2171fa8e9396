//! Fetches the default embedding model from Hugging Face, or from the mirror in `HF_ENDPOINT`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::domain::{Call, Event};
use crate::error::{Context, Error, Result};
use crate::net;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

pub async fn default_model(call: &Call) -> Result<PathBuf> {
    let cache = dirs::cache_dir().ok_or_else(|| Error::failed("there is no cache folder for the embedding model"))?;
    let folder = cache.join("hubrun/models").join(MODEL);
    let hub =
        call.context.hub.environment().get("HF_ENDPOINT", false).unwrap_or_else(|| "https://huggingface.co".into());
    for name in FILES.iter().filter(|name| !folder.join(name).exists()) {
        let url = format!("{}/{MODEL}/resolve/main/{name}", hub.trim_end_matches('/'));
        download(call, &url, &folder, name)
            .await
            .map_err(|error| error.about("the embedding model could not be fetched"))?;
    }
    Ok(folder)
}

/// The file appears whole, or not at all.
async fn download(call: &Call, url: &str, folder: &Path, name: &str) -> Result<()> {
    let (fetching, writing) = (|| name, || folder.display());
    let client = net::builder().redirect(Default::default()).read_timeout(LONGEST_SILENCE).build().context(fetching)?;
    let mut response = client.get(url).send().await.and_then(reqwest::Response::error_for_status).context(fetching)?;
    let mut draft =
        std::fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder)).context(writing)?;
    let (total, mut received) = (response.content_length().map(|bytes| (bytes >> 20) as f64), 0);
    while let Some(chunk) = response.chunk().await.context(fetching)? {
        draft.write_all(&chunk).context(writing)?;
        received += chunk.len();
        if received >> 20 > (received - chunk.len()) >> 20 {
            call.context.emit(Event::Progress {
                done: (received >> 20) as f64,
                total,
                text: Some("MB of the embedding model"),
            });
        }
    }
    draft.persist(folder.join(name)).map(drop).context(writing)
}
