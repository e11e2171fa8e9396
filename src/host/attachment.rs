//! A file that a script sends, in a form or with a message.

use std::path::PathBuf;

use serde::Deserialize;

use super::{Ctx, Table, files};
use crate::error::{Error, Result};
use crate::value::Bytes;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `path`, or with `filename` and `content`")]
pub struct Attachment {
    path: Option<PathBuf>,
    content: Option<Bytes>,
    #[serde(alias = "name")]
    filename: Option<String>,
    #[serde(alias = "type", alias = "mime_type")]
    content_type: Option<String>,
}

pub struct AttachedFile {
    pub content: Vec<u8>,
    pub filename: Option<String>,
    pub content_type: Option<String>,
}

pub fn register(table: &mut Table) {
    table.class(
        "Attachment",
        &[
            ("path?: string", "A file that the script may read."),
            ("content?: string", "The bytes, in place of `path`."),
            ("filename?: string", "The name that the receiver sees. The default is that of `path`."),
            ("content_type?: string", "The default follows from `filename`."),
        ],
    );
}

impl Attachment {
    /// Reads the file, and adds its size to `total_bytes`, which may not exceed the hub's result limit.
    pub fn load(self, ctx: &Ctx, total_bytes: &mut usize) -> Result<AttachedFile> {
        let content = match (&self.path, self.content) {
            (Some(path), None) => files::read_bytes(ctx, path)?,
            (None, Some(Bytes(content))) => content,
            _ => return Err(Error::failed("a file to send needs either a `path` or a `content`")),
        };
        *total_bytes += content.len();
        let limits = ctx.call.context.hub.limits();
        if *total_bytes > limits.result.0 {
            return Err(limits.too_large("the size of the files to send"));
        }
        let own_name = self.path.and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
        Ok(AttachedFile { content, filename: self.filename.or(own_name), content_type: self.content_type })
    }
}
