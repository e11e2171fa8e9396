//! Bodies of the type `multipart/form-data`.

use futures::{FutureExt, TryStreamExt};
use reqwest::multipart::{Form, Part};

use super::request::HttpRequest;
use crate::error::{Context, Error, Result};

pub struct FormPart {
    pub name: String,
    pub content: Vec<u8>,
    pub filename: Option<String>,
    /// For a file, the default comes from its name.
    pub content_type: Option<String>,
}

impl FormPart {
    pub fn text(name: &str, text: impl Into<Vec<u8>>) -> Self {
        Self { name: name.to_owned(), content: text.into(), filename: None, content_type: None }
    }
}

impl HttpRequest {
    pub fn set_multipart_body(&mut self, parts: Vec<FormPart>) -> Result<()> {
        // Servers do not decode RFC 8187 names such as `name*=`, so names are escaped as browsers do it.
        let escape = |name: &str| name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        let mut form = Form::new().percent_encode_noop();
        let content_type = format!("multipart/form-data; boundary={}", form.boundary());
        if parts.is_empty() {
            return self.set_body(&content_type, format!("--{}--\r\n", form.boundary()));
        }
        for FormPart { name, content, filename, content_type } in parts {
            let guessed_type = filename.as_ref().map(|name| mime_guess::from_path(name).first_or_octet_stream());
            let mut part = Part::bytes(content);
            if let Some(content_type) = content_type.or(guessed_type.map(|guess| guess.to_string())) {
                part = part.mime_str(&content_type).context(|| format!("{content_type:?} is not a content type"))?;
            }
            if let Some(filename) = filename {
                part = part.file_name(escape(&filename));
            }
            form = form.part(escape(&name), part);
        }
        // Every part is in memory, so the stream never waits.
        let chunks = form.into_stream().try_collect::<Vec<_>>().now_or_never().and_then(Result::ok);
        self.set_body(&content_type, chunks.ok_or_else(|| Error::failed("the form cannot be written"))?.concat())
    }
}
