//! HTTP clients, and protection against server-side request forgery.
//!
//! [`client_for`] may reach any address. [`public_client`] is for URLs that are not trusted, and refuses loopback, private
//! and reserved addresses.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::OnceLock;
use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

use crate::clock;
use crate::error::{Context, Error, Result};
use crate::value::{ByteSize, HumanDuration};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Starts a client that follows no redirects, so that the sender of a request decides where its headers may go.
fn builder() -> ClientBuilder {
    let builder = Client::builder().user_agent(concat!("hubrun/", env!("CARGO_PKG_VERSION")));
    builder
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .no_gzip()
        .no_deflate()
        .no_brotli()
}

/// Whether a client asks for compressed responses, and decompresses them.
#[derive(Clone, Copy)]
pub enum Compression {
    Off,
    On,
}

/// Starts a client for `url`, without compression, with which a proxy would hold a stream's events back. It uses the
/// system's proxy, except for loopback: a proxy has a loopback of its own.
pub fn builder_for(url: &str) -> ClientBuilder {
    if is_loopback(url) { builder().no_proxy() } else { builder() }
}

/// Whether `url` leads to this machine.
pub fn is_loopback(url: &str) -> bool {
    let is_local = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    match Url::parse(url).as_ref().ok().and_then(Url::host) {
        Some(Host::Ipv4(address)) => is_local(address.into()),
        Some(Host::Ipv6(address)) => is_local(address.to_canonical()),
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        None => false,
    }
}

/// Whether nobody on the network can read a request to `url`.
pub fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url.as_str()))
}

/// Reads a response's body, unless it has more than `max_bytes`.
pub async fn read_body(mut response: reqwest::Response, max_bytes: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.context(|| "the response is incomplete")? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            return Err(Error::failed(format!("the response is over {}", ByteSize(max_bytes))));
        }
    }
    Ok(body)
}

/// Makes a client refuse host names that resolve to private addresses. Proxies are turned off, so that the address
/// that is checked is the one that is connected to.
pub fn public_only(builder: ClientBuilder) -> ClientBuilder {
    builder.no_proxy().dns_resolver(PublicOnlyResolver)
}

/// One client for each kind of [`Compression`].
type SharedClients = [OnceLock<Result<Client>>; 2];

fn shared(clients: &SharedClients, compression: Compression, start: impl FnOnce() -> ClientBuilder) -> Result<Client> {
    let is_on = matches!(compression, Compression::On);
    let build = || start().gzip(is_on).deflate(is_on).brotli(is_on).build().context(|| "cannot set up HTTP");
    clients[compression as usize].get_or_init(build).clone()
}

/// Returns a shared client, as [`builder_for`] sets it up.
pub fn client_for(url: &str, compression: Compression) -> Result<Client> {
    static DIRECT: SharedClients = [const { OnceLock::new() }; 2];
    static PROXIED: SharedClients = [const { OnceLock::new() }; 2];
    shared(if is_loopback(url) { &DIRECT } else { &PROXIED }, compression, || builder_for(url))
}

/// Returns the client for a URL that must not lead to a private address.
pub async fn public_client(url: &Url, compression: Compression) -> Result<Client> {
    static CLIENTS: SharedClients = [const { OnceLock::new() }; 2];
    refuse_private(url).await?;
    shared(&CLIENTS, compression, || public_only(builder()))
}

/// Fails if any address of the host is not public. A name that does not resolve passes.
pub async fn refuse_private(url: &Url) -> Result<()> {
    let addresses: Vec<IpAddr> = match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name)) => match tokio::net::lookup_host((name, 0)).await {
            Ok(addresses) => addresses.map(|address| address.ip()).collect(),
            Err(_) => Vec::new(),
        },
        None => Vec::new(),
    };
    if addresses.into_iter().all(is_public) {
        return Ok(());
    }
    let host = url.host_str().unwrap_or_default();
    Err(Error::denied(format!("{host} is a loopback or private address"))
        .hint("to allow it, list its host in the hub's `allow_private`"))
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_reserved =
                matches!(address.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(is_reserved || address.is_loopback() || address.is_private() || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            // Only 2000::/3 is global unicast.
            [first, ..] => first >> 13 == 1,
        },
    }
}

struct PublicOnlyResolver;

impl Resolve for PublicOnlyResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !addresses.iter().all(|address| is_public(address.ip())) {
                return Err("it is a loopback or private address".into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// Returns the delay that a response asks for before the next attempt: in milliseconds, in seconds, or as a date.
pub fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let parse = |text: &str| Some(text.parse::<HumanDuration>().ok()?.0);
    let until = |date| Some(clock::time_until(DateTimeParser::new().parse_timestamp(date).ok()?.as_millisecond()));
    let milliseconds = header("retry-after-ms").and_then(|count| parse(&format!("{count}ms")));
    milliseconds.or_else(|| header("retry-after").and_then(|text| parse(text).or_else(|| until(text))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_this_machine_is_loopback() {
        let local = "127.0.0.1:80 127.9.9.9 0.0.0.0 [::1] [::ffff:127.0.0.1] localhost LOCALHOST. app.localhost";
        for (hosts, expected) in [(local, true), ("10.0.0.1 localhost.example.com notlocalhost", false)] {
            for host in hosts.split(' ') {
                assert_eq!(super::is_loopback(&format!("http://{host}/v1")), expected, "{host}");
            }
        }
    }

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let private = "127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 255.255.255.255 \
                       ::1 :: fe80::1 fd00::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1::";
        for (addresses, public) in [(private, false), ("93.184.216.34 172.32.0.1 2606:2800::1", true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(super::is_public(address.parse().unwrap()), public, "{address}");
            }
        }
    }
}
