//! The hub's mail server, from `SMTP_URL` and `SMTP_FROM`.

use lettre::Message;
use lettre::message::Mailbox;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::transport::smtp::{self, SMTP_PORT, SUBMISSION_PORT, SUBMISSIONS_PORT};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::domain::{Call, SMTP_FROM_VARIABLE, SMTP_URL_VARIABLE};
use crate::error::{Error, ErrorKind, Result};
use crate::net;

const URL_FORM: &str = "write it as smtp://USER:PASSWORD@HOST:587 or smtps://USER:PASSWORD@HOST:465, with an @ in the \
                        user as %40; `?tls=none` allows a relay without TLS";

#[derive(Clone, Copy, PartialEq)]
enum Encryption {
    None,
    StartTls,
    Tls,
}

pub struct SmtpServer {
    host: String,
    port: u16,
    encryption: Encryption,
    credentials: Option<Credentials>,
}

fn variable(call: &Call, name: &str) -> Result<String> {
    call.context.hub.environment().expand(&format!("${{{name}}}"), call.restricted, |_| {})
}

pub fn sender(call: &Call) -> Result<Mailbox> {
    variable(call, SMTP_FROM_VARIABLE)?.trim().parse().map_err(|_| {
        Error::failed(format!("{SMTP_FROM_VARIABLE} is not an address")).hint("write it as `Desk <desk@shop.example>`")
    })
}

impl SmtpServer {
    pub fn of(call: &Call) -> Result<Self> {
        Self::from_url(&variable(call, SMTP_URL_VARIABLE)?)
    }

    pub fn from_url(url: &str) -> Result<Self> {
        Self::parse(url.trim())
            .ok_or_else(|| Error::failed(format!("{SMTP_URL_VARIABLE} is not the URL of a mail server")).hint(URL_FORM))
    }

    fn parse(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let host = url.host_str()?;
        let is_loopback = net::is_loopback(&format!("http://{host}"));
        let (encryption, default_port) = match (url.scheme(), url.query()) {
            ("smtps", None) => (Encryption::Tls, SUBMISSIONS_PORT),
            ("smtp", Some("tls=none")) => (Encryption::None, SMTP_PORT),
            ("smtp", None) if is_loopback => (Encryption::None, SMTP_PORT),
            ("smtp", None | Some("tls=required")) => (Encryption::StartTls, SUBMISSION_PORT),
            _ => return None,
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some(Self {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(default_port),
            encryption,
            credentials: url.password().map(|password| Credentials::new(decode(url.username()), decode(password))),
        })
    }

    /// Signs in, and sends nothing.
    pub async fn check(&self) -> Result<()> {
        self.connect().await.map_err(connect_error)?.abort().await;
        Ok(())
    }

    pub async fn send(&self, message: &Message) -> Result<()> {
        let mut connection = self.connect().await.map_err(connect_error)?;
        match connection.send(message.envelope(), &message.formatted()).await {
            Ok(_) => {
                // The message is accepted, so the call does not wait for the goodbye.
                tokio::spawn(async move { connection.abort().await });
                Ok(())
            }
            Err(error) if error.status().is_some() || error.is_client() => {
                Err(Error::failed(format!("the mail server refused the message: {error}")))
            }
            Err(error) => Err(Error::new(ErrorKind::Unknown, format!("the message may have been sent: {error}"))),
        }
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, smtp::Error> {
        let own_name = ClientId::default();
        let tls = || TlsParameters::new(self.host.clone());
        let implicit_tls = (self.encryption == Encryption::Tls).then(tls).transpose()?;
        let address = (self.host.as_str(), self.port);
        let mut connection = AsyncSmtpConnection::connect_tokio1(address, None, &own_name, implicit_tls, None).await?;
        if self.encryption == Encryption::StartTls {
            connection.starttls(tls()?, &own_name).await?;
        }
        if let Some(credentials) = &self.credentials {
            connection.auth(DEFAULT_MECHANISMS, credentials).await?;
        }
        Ok(connection)
    }
}

fn connect_error(error: smtp::Error) -> Error {
    Error::failed(format!("the mail server cannot be used: {error}")).hint(format!("check {SMTP_URL_VARIABLE}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_tls_unless_the_url_says_so() {
        for (url, encryption, port) in [
            ("smtp://mail.example", Encryption::StartTls, 587),
            ("smtp://mail.example:25", Encryption::StartTls, 25),
            ("smtps://a%40b:c@mail.example", Encryption::Tls, 465),
            ("smtp://relay.example?tls=none", Encryption::None, 25),
            ("smtp://127.0.0.1:1025", Encryption::None, 1025),
            ("smtp://localhost?tls=required", Encryption::StartTls, 587),
        ] {
            let server = SmtpServer::parse(url).unwrap();
            assert!(server.encryption == encryption && server.port == port, "{url}");
        }
        for url in ["mail.example:587", "https://mail.example", "smtp://mail.example?tls=nome"] {
            assert!(SmtpServer::parse(url).is_none(), "{url}");
        }
    }
}
