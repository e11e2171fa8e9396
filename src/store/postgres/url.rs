//! A PostgreSQL URL. Its password appears in no message.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::errors::describe;
use super::tls::TlsOptions;
use crate::error::{Error, Result};

const URL_FORM: &str = "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE";
const DEFAULT_PORT: u16 = 5432;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// TCP's default of two hours is longer than most firewalls keep an idle connection.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct DatabaseUrl {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl DatabaseUrl {
    pub fn parse(text: &str) -> Result<Self> {
        if !text.starts_with("postgres://") && !text.starts_with("postgresql://") {
            return Err(Error::invalid("this is not a PostgreSQL URL").hint(URL_FORM));
        }
        // The rest of the password would be taken for the host's name, and shown.
        if text.matches('@').count() > 1 {
            return Err(Error::invalid("the URL has more than one @").hint("in a name or a password, write it as %40"));
        }
        let (url, tls_options) = split_off_tls_options(text);
        let invalid = |error| Error::invalid(describe(&error)).hint(URL_FORM);
        let mut config: Config = url.parse().map_err(invalid)?;
        if config.get_hosts().is_empty() {
            return Err(Error::invalid("the URL names no host").hint(URL_FORM));
        }
        if config.get_application_name().is_none() {
            config.application_name("hubrun");
        }
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE_IDLE));
        config.ssl_mode(tls_options.ssl_mode()?);
        Ok(Self { config, tls: tls_options.connector()? })
    }

    /// The port of the host with this index. A single port is every host's.
    pub fn port(&self, index: usize) -> u16 {
        let ports = self.config.get_ports();
        ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT)
    }

    /// Returns `HOST:PORT/DATABASE`, with the first of its hosts.
    pub fn address(&self) -> String {
        let host = match &self.config.get_hosts()[0] {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        };
        let port = self.port(0);
        format!("{host}:{port}/{}", self.config.get_dbname().or(self.config.get_user()).unwrap_or_default())
    }
}

/// tokio-postgres knows only some of libpq's TLS parameters, and refuses the others.
fn split_off_tls_options(url: &str) -> (String, TlsOptions) {
    let mut options = TlsOptions::default();
    let host_start = url.find('@').unwrap_or(0);
    let Some(query_start) = url[host_start..].find('?').map(|offset| host_start + offset + 1) else {
        return (url.to_owned(), options);
    };
    let mut others = Vec::new();
    for parameter in url[query_start..].split('&') {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        match name {
            "sslmode" => options.mode = value,
            "sslrootcert" => options.root_certificates = value,
            "sslcert" => options.certificate = value,
            "sslkey" => options.key = value,
            _ => others.push(parameter),
        }
    }
    (format!("{}{}", &url[..query_start], others.join("&")), options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_as_providers_give_them_are_read() {
        let cases = [
            ("postgres://ana:hunter2@db.example/desk", "db.example:5432/desk"),
            (
                "postgresql://ana:hun?ter2@db.example:6432/desk?sslmode=require&channel_binding=require",
                "db.example:6432/desk",
            ),
            ("postgres://ana:hunter%402@[::1]:5433,other:5434/desk?sslmode=disable", "::1:5433/desk"),
            ("postgres:///desk?host=/run/postgresql", "/run/postgresql:5432/desk"),
        ];
        for (url, address) in cases {
            assert_eq!(DatabaseUrl::parse(url).map(|url| url.address()), Ok(address.into()));
        }
    }

    #[test]
    fn a_wrong_url_is_explained_without_its_password() {
        let cases = [
            ("mysql://ana:hunter2@db/desk", "not a PostgreSQL URL"),
            ("postgres://ana:p@hunter2@db/desk", "more than one @"),
            ("postgres://ana:hunter2/desk", "port"),
            ("postgres://ana:hunter2@/desk", "no host"),
            ("postgres://ana:hunter2@db/desk?sslmode=verify", "use one of"),
            ("postgres://ana:hunter2@db/desk?schema=public", "unknown option `schema`"),
            ("postgres://ana:hunter2@db/desk?sslrootcert=/missing.pem", "cannot read /missing.pem"),
            ("postgres://ana:hunter2@db/desk?sslcert=/client.pem", "only together"),
        ];
        for (url, expected) in cases {
            let error = DatabaseUrl::parse(url).err().unwrap().to_string();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
