//! Which images go to a model. A provider refuses a whole request for one that breaks its rules, so the strictest
//! rules, Anthropic's, apply to all. The model is told of each image that it does not get.

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;

use crate::domain::{Message, ToolImage, ToolResult};
use crate::value::Value;

const MAX_SIDE_PIXELS: usize = 8000;
const MAX_BASE64_BYTES: usize = 5 << 20;
/// With more images than this in a request, each may have only 2,000 pixels a side.
const MAX_IMAGES_PER_REQUEST: usize = 20;
const MAX_BASE64_BYTES_PER_REQUEST: usize = 18 << 20;

/// Adds the images among a tool's content blocks to its result.
pub fn attach(result: &mut ToolResult, blocks: &[Value]) {
    for block in blocks.iter().filter(|block| block["type"] == "image") {
        match inspect(block["data"].as_str().unwrap_or_default()) {
            Ok(image) => result.images.push(image),
            Err(reason) => result.text += &*withheld_note(&reason),
        }
    }
}

/// Returns the image, or why it cannot be sent. Its type is that of its bytes, whatever the tool calls it.
pub fn inspect(base64: &str) -> Result<ToolImage, String> {
    if base64.len() > MAX_BASE64_BYTES {
        return Err(format!("it is over {} MB as base64", MAX_BASE64_BYTES >> 20));
    }
    let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
    let mime_type = match imagesize::image_type(&bytes) {
        Ok(ImageType::Png) => "image/png",
        Ok(ImageType::Jpeg) => "image/jpeg",
        Ok(ImageType::Gif) => "image/gif",
        Ok(ImageType::Webp) => "image/webp",
        _ => return Err("it is not a PNG, JPEG, GIF or WebP image".into()),
    };
    let size = imagesize::blob_size(&bytes).map_err(|_| "it is damaged")?;
    if size.width.max(size.height) > MAX_SIDE_PIXELS {
        return Err(format!("it has {} by {} pixels, and a side may have {MAX_SIDE_PIXELS}", size.width, size.height));
    }
    Ok(ToolImage { mime_type: mime_type.into(), base64: base64.into() })
}

/// Keeps the newest images that fit in one request.
pub fn keep_newest(messages: &mut [Message]) {
    let (mut count, mut bytes) = (0, 0);
    withhold_unless(messages, "newer images have taken its place", |image| {
        count += 1;
        bytes += image.base64.len();
        count <= MAX_IMAGES_PER_REQUEST && bytes <= MAX_BASE64_BYTES_PER_REQUEST
    });
}

pub fn withhold_all(messages: &mut [Message]) {
    withhold_unless(messages, "the model's provider refuses it", |_| false);
}

/// Goes through the messages from the newest to the oldest.
fn withhold_unless(messages: &mut [Message], reason: &str, mut keep: impl FnMut(&ToolImage) -> bool) {
    let mut withhold = |images: &mut Vec<ToolImage>, text: &mut String| {
        *text += &*withheld_note(reason).repeat(images.extract_if(.., |image| !keep(image)).count());
    };
    for message in messages.iter_mut().rev() {
        message.results_mut().rev().for_each(|result| withhold(&mut result.images, &mut result.text));
        withhold(&mut message.images, &mut message.text);
    }
}

fn withheld_note(reason: &str) -> String {
    format!("\n[An image is not shown: {reason}.]")
}
