//! The Playwright MCP server that the hub starts, with the browser under it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::SetOnce;
use tokio_util::sync::DropGuard;

use crate::clock;
use crate::connector::Connectors;
use crate::domain::{BrowserSettings, Transport};
use crate::error::{Context, Error, Result};
use crate::process::child::{self, ProcessTree};
use crate::process::family::Descendants;
use crate::value::ByteSize;

const PACKAGE: &str = "@playwright/mcp@0.0.86";
const BROWSERS: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
];
/// The first three save two processes for each context: an address bar that nobody sees, and a spare. Chromium heeds
/// only the last such list, so the others repeat what Playwright turns off.
const FEATURES_OFF: &str = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,\
    AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,\
    LensOverlay,MediaRouter,PaintHolding,ThirdPartyStoragePartitioning,AvoidCorsURLLoaderRestartOnRedirect,\
    OptimizationHints,NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch";
const WEIGH_EVERY: Duration = Duration::from_secs(1);
const ENDING: Duration = Duration::from_secs(2);

/// Dropping it ends the server and the browser.
pub struct Playwright {
    pub transport: Transport,
    /// Why it ended.
    pub end: Arc<SetOnce<Error>>,
    _stops: DropGuard,
}

fn find_browser(settings: &BrowserSettings) -> Result<PathBuf> {
    let found = settings
        .executable
        .as_ref()
        .map_or_else(|| BROWSERS.into_iter().find_map(child::find), |given| child::find(given.to_str()?));
    found.ok_or_else(|| {
        Error::failed("the browser needs Chromium or Chrome, which is not installed")
            .hint("install it, as with `apt install chromium`, or set the hub's `browser.executable`")
    })
}

/// It fails if something is not installed.
pub fn command(settings: &BrowserSettings) -> Result<Command> {
    let no_node = || {
        Error::failed("the browser needs Node.js, which is not installed").hint("install Node.js 20 or later, with npx")
    };
    let mut command = match child::find("playwright-mcp") {
        Some(installed) => child::command(installed),
        None => {
            let mut npx = child::command(child::find("npx").ok_or_else(no_node)?);
            let for_npm =
                |name: &str| name.starts_with("npm_") || name.ends_with("_proxy") || name == "node_extra_ca_certs";
            npx.args(["--yes", PACKAGE])
                .envs(std::env::vars_os().filter(|(name, _)| for_npm(&name.to_string_lossy().to_lowercase())));
            npx
        }
    };
    command.args([
        "--headless",
        "--isolated",
        "--host",
        "127.0.0.1",
        "--port",
        "0",
        "--snapshot-mode",
        "none",
        "--codegen",
        "none",
    ]);
    command.args(["--no-webmcp", "--block-service-workers", "--idle-timeout", "0", "--timeout-settle", "100"]);
    command.arg("--timeout-navigation").arg(settings.timeout.0.as_millis().to_string());
    match &settings.cdp_url {
        // It may hold a token, so it stays out of the list of processes.
        Some(url) => command.env("PLAYWRIGHT_MCP_CDP_ENDPOINT", url),
        None => command.arg("--executable-path").arg(find_browser(settings)?),
    };
    // Chromium does not start as root with its sandbox on.
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    Ok(command)
}

impl Playwright {
    pub async fn start(settings: &BrowserSettings, connectors: &Connectors) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("hubrun-").tempdir().context(|| "cannot make a temporary folder")?;
        // It has no tokens, and can run code. So it answers only to a Host that nobody else knows.
        let (mut command, host) = (command(settings)?, format!("{}.localhost", clock::random_hex(16)));
        let launch =
            crate::value::json!({ "launchOptions": { "args": [format!("--disable-features={FEATURES_OFF}")] } });
        let config = folder.path().join("config.json");
        std::fs::write(&config, format!(r#"{{ "browser": {launch} }}"#)).context(|| "cannot set the browser up")?;
        command.arg("--config").arg(config);
        command.env("PLAYWRIGHT_MCP_ALLOWED_HOSTS", &host).env("TMPDIR", folder.path()).current_dir(&folder);
        let mut tree = ProcessTree::new(
            command.stdout(std::process::Stdio::null()).spawn().context(|| "cannot start Playwright MCP")?,
        );
        let stderr = tree.child.stderr.take().ok_or_else(|| Error::failed("the program has no pipes"))?;
        let (mut lines, mut said) = (BufReader::new(stderr).lines(), Vec::new());
        let port = loop {
            let Ok(Some(line)) = lines.next_line().await else {
                return Err(Error::failed(format!(
                    "Playwright MCP did not start: {}",
                    crate::value::truncate(&said.join(" "), 1000)
                )));
            };
            match line.strip_prefix("Listening on ").and_then(|url| url::Url::parse(url).ok()?.port()) {
                Some(port) => break port,
                None => said.push(line),
            }
        };
        tokio::spawn(async move { tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await });
        let (end, stop, ceiling) = (Arc::<SetOnce<_>>::default(), connectors.closing.child_token(), settings.memory);
        let (ended, _stops) = (end.clone(), stop.clone().drop_guard());
        connectors.tasks.spawn(async move {
            // It ends by itself when its input closes, as it does if the hub is killed. `wait` would close it.
            let (_input, mut family) = (tree.child.stdin.take(), None);
            let why = stop.run_until_cancelled(watch(&mut tree, ceiling, &mut family)).await;
            _ = ended.set(
                why.inspect(|why| tracing::warn!("{why}")).unwrap_or_else(|| Error::failed("the browser was stopped")),
            );
            let family = tree.child.id().map(Descendants::of).or(family);
            tree.signal(Signal::TERM);
            _ = tokio::time::timeout(ENDING, tree.child.wait()).await;
            family.iter().for_each(Descendants::kill);
            drop(folder);
        });
        let url = format!("http://127.0.0.1:{port}/mcp").parse().context(|| "the port is wrong")?;
        Ok(Self { transport: Transport::plain_http(url, [("host".into(), host)].into()), end, _stops })
    }
}

pub fn over(what_happened: &str, ceiling: ByteSize) -> Error {
    Error::failed(format!("{what_happened}, because the browser used over {ceiling}"))
        .hint("the hub's `browser.memory` sets this")
}

/// Gives the reason when the server ends or has to. `family` is kept current, since orphans cannot be traced.
async fn watch(tree: &mut ProcessTree, ceiling: ByteSize, family: &mut Option<Descendants>) -> Error {
    while let (Err(_), Some(head)) = (tokio::time::timeout(WEIGH_EVERY, tree.child.wait()).await, tree.child.id()) {
        let weigh = move || Some(Descendants::of(head)).map(|family| (family.memory(), family));
        if let Ok(Some((memory, now))) = tokio::task::spawn_blocking(weigh).await {
            *family = Some(now);
            if memory > ceiling.0 {
                return over("the browser was restarted", ceiling);
            }
        }
    }
    Error::failed("the browser crashed")
}
