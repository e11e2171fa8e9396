//! HTTP clients, one of which reaches public addresses only.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

use crate::error::{Context, Error, Result};

const CONNECT_WITHIN: Duration = Duration::from_secs(15);
const HINT: &str = "to allow it, list its host in the hub's `allow_private`";

/// It follows no redirect: whoever sends a request decides where its headers may go.
pub fn builder() -> ClientBuilder {
    let builder = Client::builder().user_agent(concat!("hubrun/", env!("CARGO_PKG_VERSION")));
    builder.redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECT_WITHIN)
}

/// The address that is checked is the one that is connected to, which a proxy would undo.
pub fn public_only(builder: ClientBuilder) -> ClientBuilder {
    builder.no_proxy().dns_resolver(PublicOnly)
}

pub fn client() -> Result<Client> {
    static CLIENT: LazyLock<Result<Client>> = LazyLock::new(|| builder().build().context(|| "cannot set up HTTP"));
    CLIENT.clone()
}

/// The client for a URL that must not lead to a private address.
pub async fn public_client(url: &Url) -> Result<Client> {
    static CLIENT: OnceLock<Result<Client>> = OnceLock::new();
    refuse_private(url).await?;
    CLIENT.get_or_init(|| public_only(builder()).build().context(|| "cannot set up HTTP")).clone()
}

pub async fn refuse_private(url: &Url) -> Result<()> {
    let addresses: Vec<IpAddr> = match url.host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name)) => {
            tokio::net::lookup_host((name, 0)).await.into_iter().flatten().map(|found| found.ip()).collect()
        }
        None => Vec::new(),
    };
    match addresses.into_iter().all(is_public) {
        true => Ok(()),
        false => Err(Error::denied(format!("{} is a loopback or private address", url.host_str().unwrap_or_default()))
            .hint(HINT)),
    }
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
            [first, ..] => first >> 13 == 1,
        },
    }
}

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            match found.iter().all(|found| is_public(found.ip())) {
                true => Ok(Box::new(found.into_iter()) as Addrs),
                false => Err("it is a loopback or private address".into()),
            }
        })
    }
}

/// The delay that a response asks for before the next attempt.
pub fn retry_after(response: &reqwest::Response) -> Option<std::time::Duration> {
    let header = response.headers().get(reqwest::header::RETRY_AFTER)?;
    let seconds: crate::value::HumanDuration = header.to_str().ok()?.parse().ok()?;
    Some(seconds.0)
}

#[cfg(test)]
mod tests {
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
