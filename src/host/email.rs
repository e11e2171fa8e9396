//! `ctx.email.send`: builds a message, and checks its recipients against `uses.email`.

use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType};
use lettre::message::{Attachment as MimeAttachment, Body, Mailbox, MessageBuilder, MultiPart, SinglePart};
use serde::Deserialize;

use super::attachment::{AttachedFile, Attachment};
use super::smtp::{self, SmtpServer};
use super::{Ctx, Table};
use crate::domain::{Effect, Fakes, Impact, Uses};
use crate::error::{Context, Error, Result};
use crate::value::{self, OneOrMany, Value, json};

/// What every SMTP server must accept (RFC 5321).
const MAX_RECIPIENTS: usize = 100;
const MAX_HEADER_BYTES: usize = 2000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `to`, `subject` and `text`")]
struct EmailFields {
    to: OneOrMany<String>,
    #[serde(default)]
    cc: OneOrMany<String>,
    #[serde(default)]
    bcc: OneOrMany<String>,
    reply_to: Option<String>,
    subject: String,
    text: Option<String>,
    html: Option<String>,
    #[serde(default)]
    attachments: OneOrMany<Attachment>,
}

pub fn register(table: &mut Table) {
    table.class(
        "Email",
        &[
            ("to: string|string[]", "Each is one address, as `ana@shop.example` or `Ana <ana@shop.example>`."),
            ("cc?: string|string[]", "Likewise."),
            ("bcc?: string|string[]", "Likewise."),
            ("reply_to?: string", "Where replies go."),
            ("subject: string", "Line breaks become spaces."),
            ("text?: string", "The plain text."),
            ("html?: string", "The HTML. With both, the reader's program chooses."),
            ("attachments?: Attachment[]", "Files."),
        ],
    );
    table.effect(
        "ctx.email.send(message: Email): table",
        "Sends a message from `SMTP_FROM` through `SMTP_URL`, to addresses in `uses.email`. Gives its `id`.",
        prepare,
    );
}

/// A message whose recipients are allowed.
struct Email {
    ctx: Ctx,
    to: Vec<Mailbox>,
    cc: Vec<Mailbox>,
    bcc: Vec<Mailbox>,
    reply_to: Option<Mailbox>,
    subject: String,
    text: Option<String>,
    html: Option<String>,
    attachments: Vec<AttachedFile>,
}

fn prepare(ctx: Ctx, (fields,): (EmailFields,)) -> Result<Email> {
    let EmailFields { to, cc, bcc, reply_to, subject, text, html, attachments } = fields;
    if !(1..=MAX_RECIPIENTS).contains(&(to.0.len() + cc.0.len() + bcc.0.len())) {
        return Err(Error::failed(format!("a message needs from 1 to {MAX_RECIPIENTS} recipients")));
    }
    if text.is_none() && html.is_none() {
        return Err(Error::failed("a message needs `text` or `html`"));
    }
    let recipients = |list: OneOrMany<String>| list.0.iter().map(|text| recipient(&ctx, text)).collect::<Result<_>>();
    let mut total_bytes = 0;
    let attachments = attachments.0.into_iter().map(|file| with_one_line_name(file.load(&ctx, &mut total_bytes)?));
    Ok(Email {
        to: recipients(to)?,
        cc: recipients(cc)?,
        bcc: recipients(bcc)?,
        reply_to: reply_to.as_deref().map(parse_mailbox).transpose()?,
        subject: one_line(&subject)?,
        text,
        html,
        attachments: attachments.collect::<Result<_>>()?,
        ctx,
    })
}

fn recipient(ctx: &Ctx, text: &str) -> Result<Mailbox> {
    let mailbox = parse_mailbox(text)?;
    let address = mailbox.email.to_string();
    if !ctx.call.uses.allows_email(&address) {
        return Err(Uses::refusal(&ctx.call.file, "email", &address, format_args!("the address {address}")));
    }
    Ok(mailbox)
}

/// A relay may read a local part with `%`, `!` or quotes as a route to another domain, so those are refused.
fn parse_mailbox(text: &str) -> Result<Mailbox> {
    let is_one_line = text.len() <= MAX_HEADER_BYTES && !text.trim().contains(char::is_control);
    let mailbox = is_one_line.then(|| text.trim().parse::<Mailbox>().ok()).flatten();
    mailbox.filter(|mailbox| !mailbox.email.user().contains(['%', '!', '"', '@'])).ok_or_else(|| {
        Error::failed(format!("{:?} is not one email address", value::truncate(text, MAX_HEADER_BYTES)))
            .hint("give several as a list, and put a name that has a comma in double quotes")
    })
}

fn with_one_line_name(file: AttachedFile) -> Result<AttachedFile> {
    let filename = file.filename.as_deref().ok_or_else(|| Error::failed("an attachment needs a `filename`"))?;
    Ok(AttachedFile { filename: Some(one_line(filename)?), ..file })
}

fn one_line(text: &str) -> Result<String> {
    if text.len() > MAX_HEADER_BYTES {
        return Err(Error::failed(format!("a subject or a file's name can have at most {MAX_HEADER_BYTES} bytes")));
    }
    Ok(text.split(char::is_control).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "))
}

impl Effect for Email {
    type Output = Value;

    fn impact(&self) -> Impact {
        Impact::Change(format!("send {:?} to {}", self.subject, self.recipients().join(", ")))
    }

    fn dry_run(self) -> Result<Value> {
        Ok(json!({ "id": self.message_id("dry-run.invalid") }))
    }

    async fn fake(self, fakes: &Fakes) -> Result<Value> {
        let id = self.message_id("test.invalid");
        let describe_file = |file: &AttachedFile| json!({ "filename": file.filename, "content": value::from_bytes(file.content.clone()) });
        let request = json!({
            "recipients": self.recipients(),
            "to": addresses(&self.to),
            "cc": addresses(&self.cc),
            "bcc": addresses(&self.bcc),
            "reply_to": self.reply_to.as_ref().map(|mailbox| mailbox.email.to_string()),
            "subject": self.subject,
            "text": self.text,
            "html": self.html,
            "attachments": self.attachments.iter().map(describe_file).collect::<Value>(),
        });
        fakes.reply_or_refuse("email", Some(&self.recipients()[0]), request).await?;
        Ok(json!({ "id": id }))
    }

    async fn run(self) -> Result<Value> {
        let server = SmtpServer::of(&self.ctx.call)?;
        let sender = smtp::sender(&self.ctx.call)?;
        let id = self.message_id(sender.email.domain());
        let message = self.build(Message::builder().from(sender).message_id(Some(id.clone())))?;
        server.send(&message).await?;
        Ok(json!({ "id": id }))
    }
}

fn addresses(mailboxes: &[Mailbox]) -> Vec<String> {
    mailboxes.iter().map(|mailbox| mailbox.email.to_string()).collect()
}

impl Email {
    fn recipients(&self) -> Vec<String> {
        [&self.to, &self.cc, &self.bcc].into_iter().flat_map(|mailboxes| addresses(mailboxes)).collect()
    }

    /// A step that runs again gives the same message the same id, by which many mail servers drop the repeat.
    fn message_id(&self, domain: &str) -> String {
        let content = json!([self.recipients(), self.subject, self.text, self.html]);
        let key = self.ctx.call.child_key("ctx.email.send", &content);
        format!("<{}@{domain}>", key.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()))
    }

    fn build(self, mut builder: MessageBuilder) -> Result<Message> {
        builder = self.to.into_iter().fold(builder, MessageBuilder::to);
        builder = self.cc.into_iter().fold(builder, MessageBuilder::cc);
        builder = self.bcc.into_iter().fold(builder, MessageBuilder::bcc);
        builder = self.reply_to.into_iter().fold(builder, MessageBuilder::reply_to).subject(self.subject);

        let bodies = self.text.map(SinglePart::plain).into_iter().chain(self.html.map(SinglePart::html));
        let mut bodies: Vec<_> = bodies.collect();
        let built = if bodies.len() == 1 && self.attachments.is_empty() {
            builder.singlepart(bodies.remove(0))
        } else {
            let alternatives = bodies.into_iter().fold(MultiPart::alternative().build(), MultiPart::singlepart);
            let mut mixed = MultiPart::mixed().multipart(alternatives);
            for file in self.attachments {
                mixed = mixed.singlepart(attachment_part(file)?);
            }
            builder.multipart(mixed)
        };
        built.context(|| "the message cannot be written")
    }
}

fn attachment_part(AttachedFile { content, filename, content_type }: AttachedFile) -> Result<SinglePart> {
    let filename = filename.unwrap_or_default();
    let content_type =
        content_type.unwrap_or_else(|| mime_guess::from_path(&filename).first_or_octet_stream().to_string());
    let content_type =
        ContentType::parse(&content_type).context(|| format!("{content_type:?} is not a content type"))?;
    // Any other encoding would change the line ends of a text file.
    let body = Body::new_with_encoding(content, ContentTransferEncoding::Base64);
    let body = body.map_err(|_| Error::failed("the attachment cannot be encoded"))?;
    Ok(MimeAttachment::new(filename).body(body, content_type))
}
