//! The files that a person sends, as a model can take them.

use std::io::{Seek, Write};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::adapter::{Attachment, Attempt, Failure};
use super::messenger::Messenger;
use crate::agent;
use crate::budget::Budget;
use crate::domain::ToolImage;
use crate::error::{Context, Error, Result};
use crate::process::blocking;
use crate::tabular::{self, ReadOptions, WorkbookKind};
use crate::value::{self, ByteSize, json};

const RETRY_DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
const MAX_FILES: usize = 5;
const MAX_FILE_BYTES: usize = 10 << 20;
const MAX_TEXT_BYTES: usize = 100 << 10;
const MAX_WORKBOOK_MEMORY: ByteSize = ByteSize(64 << 20);

#[derive(Default)]
pub struct Attached {
    /// What follows the person's own words in the prompt.
    pub text: String,
    pub images: Vec<ToolImage>,
    /// What to tell the person.
    pub problems: Vec<String>,
}

enum Readable {
    Image(ToolImage),
    Text(String),
}

impl Messenger {
    pub async fn read_attachments(&self, attachments: &[Attachment]) -> Attempt<Attached> {
        let mut attached = Attached::default();
        for (index, attachment) in attachments.iter().enumerate() {
            let bytes = match index {
                ..MAX_FILES => self.download(attachment).await,
                _ => Err(Failure::Permanent(Error::invalid(format!("a message can have {MAX_FILES} files")))),
            };
            let name = json!(attachment.name);
            match bytes {
                Err(limited @ Failure::Temporary(_, Some(_))) => return Err(limited),
                bytes => match bytes.map_err(Failure::into_error).and_then(|bytes| blocking(|| read(&bytes))) {
                    Ok(Readable::Text(text)) => {
                        attached.text += &*format!("\n\n[The attached file {name} has this text:]\n{text}")
                    }
                    Ok(Readable::Image(image)) => {
                        attached.text += &*format!("\n\n[The image {name} is attached.]");
                        attached.images.push(image);
                    }
                    Err(error) => attached.problems.push(format!("I cannot read {name}: {}.", error.message())),
                },
            }
        }
        Ok(attached)
    }

    async fn download(&self, attachment: &Attachment) -> Attempt<Vec<u8>> {
        for delay in RETRY_DELAYS {
            match self.adapter.download(attachment, MAX_FILE_BYTES).await.map_err(Failure::repeatable) {
                Err(Failure::Temporary(_, None)) => tokio::time::sleep(delay).await,
                result => return result,
            }
        }
        self.adapter.download(attachment, MAX_FILE_BYTES).await
    }
}

fn read(bytes: &[u8]) -> Result<Readable> {
    if imagesize::image_type(bytes).is_ok() {
        return agent::inspect_image(&BASE64_STANDARD.encode(bytes)).map(Readable::Image).map_err(Error::invalid);
    }
    let text = match WorkbookKind::of(bytes) {
        Some(kind) => first_sheet(bytes, kind)?,
        None => {
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
            if is_malformed || text.contains('\0') || text.starts_with("%PDF-") {
                return Err(Error::invalid("it is not an image, a spreadsheet or text in UTF-8"));
            }
            value::normalize_text(&text).to_string()
        }
    };
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::invalid(format!("it has over {} of text", ByteSize(MAX_TEXT_BYTES))));
    }
    Ok(Readable::Text(text))
}

/// Returns a line of JSON for each row. It stops once that is too long.
fn first_sheet(bytes: &[u8], kind: WorkbookKind) -> Result<String> {
    let mut file = tempfile::tempfile().context(|| "there is no temporary file")?;
    file.write_all(bytes).and_then(|()| file.rewind()).context(|| "it cannot be stored")?;
    let options = ReadOptions { header: Some(false), ..ReadOptions::default() };
    tabular::read_workbook(file, kind, &options, &Budget::new(MAX_WORKBOOK_MEMORY), |rows| {
        let mut text = "(the rows of its first sheet)\n".to_owned();
        while text.len() <= MAX_TEXT_BYTES
            && let Some(row) = rows.next()
        {
            text += &*format!("{}\n", row?);
        }
        Ok(text)
    })
}
