//! Starts and supervises the Playwright MCP server, whose child process is the browser.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{ChildStderr, Command};
use tokio::sync::SetOnce;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::clock;
use crate::connector::Connectors;
use crate::domain::{BrowserSettings, Transport};
use crate::error::{Context, Error, Result};
use crate::process::child::{self, ProcessTree};
use crate::process::descendants::Descendants;
use crate::value::{self, ByteSize, json};

const NPM_PACKAGE: &str = "@playwright/mcp@0.0.86";
const BROWSER_EXECUTABLES: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
];
/// Disabling the first three saves two processes for each context: an invisible address bar, and a spare renderer.
/// Chromium uses only the last `--disable-features` flag, so the rest repeat what Playwright disables.
const DISABLED_FEATURES: &str = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,\
    AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,\
    LensOverlay,MediaRouter,PaintHolding,ThirdPartyStoragePartitioning,AvoidCorsURLLoaderRestartOnRedirect,\
    OptimizationHints,NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch";
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long the server has to exit after SIGTERM, before it is killed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// Dropping it stops the server and the browser.
pub struct PlaywrightServer {
    pub transport: Transport,
    /// This is set when the server exits or is about to be stopped.
    pub exit_reason: Arc<SetOnce<Error>>,
    _stop_on_drop: DropGuard,
}

impl PlaywrightServer {
    pub async fn start(settings: &BrowserSettings, connectors: &Connectors) -> Result<Self> {
        let temp_dir =
            tempfile::Builder::new().prefix("hubrun-").tempdir().context(|| "cannot make a temporary folder")?;
        let mut command = build_command(settings)?;
        // The server can run code and has no authentication, so it accepts only a Host header that nobody else knows.
        let secret_host = format!("{}.localhost", clock::random_hex(16));
        command.arg("--config").arg(write_config(temp_dir.path())?);
        command.env("PLAYWRIGHT_MCP_ALLOWED_HOSTS", &secret_host);
        command.env("TMPDIR", temp_dir.path()).current_dir(&temp_dir).stdout(Stdio::null());
        let mut process = ProcessTree::new(command.spawn().context(|| "cannot start Playwright MCP")?);
        let stderr =
            process.child.stderr.take().ok_or_else(|| Error::failed("cannot open the program's stdin and stdout"))?;
        let port = read_port(stderr).await?;

        let exit_reason = Arc::new(SetOnce::new());
        let stop = connectors.closing.child_token();
        let _stop_on_drop = stop.clone().drop_guard();
        connectors.tasks.spawn(supervise(process, temp_dir, settings.memory, stop, exit_reason.clone()));
        let url = format!("http://127.0.0.1:{port}/mcp").parse().context(|| "the port is not valid")?;
        let transport = Transport::plain_http(url, [("host".into(), secret_host)].into());
        Ok(Self { transport, exit_reason, _stop_on_drop })
    }
}

/// Returns the command that starts the server. Fails if Node.js or the browser is not installed.
pub fn build_command(settings: &BrowserSettings) -> Result<Command> {
    let mut command = match child::find_on_path("playwright-mcp") {
        Some(installed) => child::command(installed),
        None => npx_command()?,
    };
    command.args(["--headless", "--isolated", "--host", "127.0.0.1", "--port", "0"]);
    command.args(["--snapshot-mode", "none", "--codegen", "none"]);
    command.args(["--no-webmcp", "--block-service-workers", "--idle-timeout", "0", "--timeout-settle", "100"]);
    command.arg("--timeout-navigation").arg(settings.timeout.0.as_millis().to_string());
    match &settings.cdp_url {
        // The URL may contain a token, so it must not appear in the process list.
        Some(url) => command.env("PLAYWRIGHT_MCP_CDP_ENDPOINT", url),
        None => command.arg("--executable-path").arg(find_browser(settings)?),
    };
    // Chromium does not start as root with its sandbox on.
    if rustix::process::geteuid().is_root() {
        command.arg("--no-sandbox");
    }
    Ok(command)
}

fn npx_command() -> Result<Command> {
    let Some(npx) = child::find_on_path("npx") else {
        return Err(Error::failed("the browser needs Node.js, which is not installed")
            .hint("install Node.js 20 or later, with npx"));
    };
    let mut command = child::command(npx);
    command.args(["--yes", NPM_PACKAGE]);
    command.envs(std::env::vars_os().filter(|(name, _)| is_npm_variable(&name.to_string_lossy())));
    Ok(command)
}

fn is_npm_variable(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with("npm_") || name.ends_with("_proxy") || name == "node_extra_ca_certs"
}

fn find_browser(settings: &BrowserSettings) -> Result<PathBuf> {
    let found = match &settings.executable {
        Some(executable) => executable.to_str().and_then(child::find_on_path),
        None => BROWSER_EXECUTABLES.into_iter().find_map(child::find_on_path),
    };
    found.ok_or_else(|| {
        Error::failed("the browser needs Chromium or Chrome, which is not installed")
            .hint("install it, as with `apt install chromium`, or set the hub's `browser.executable`")
    })
}

/// Writes the server's configuration file into `folder`, and returns its path.
fn write_config(folder: &Path) -> Result<PathBuf> {
    let browser = json!({ "launchOptions": { "args": [format!("--disable-features={DISABLED_FEATURES}")] } });
    let path = folder.join("config.json");
    std::fs::write(&path, format!(r#"{{ "browser": {browser} }}"#)).context(|| "cannot set up the browser")?;
    Ok(path)
}

/// Reads stderr until the server announces its port. A task then discards the rest, so that the pipe never fills.
async fn read_port(stderr: ChildStderr) -> Result<u16> {
    let mut lines = BufReader::new(stderr).lines();
    let mut output = Vec::new();
    while let Ok(Some(line)) = lines.next_line().await {
        if let Some(port) = parse_port(&line) {
            tokio::spawn(async move { tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await });
            return Ok(port);
        }
        output.push(line);
    }
    Err(Error::failed(format!("Playwright MCP did not start: {}", value::truncate(&output.join(" "), 1000))))
}

fn parse_port(line: &str) -> Option<u16> {
    let url = line.strip_prefix("Listening on ")?;
    url::Url::parse(url).ok()?.port()
}

/// Waits until the server exits, uses too much memory or is stopped. Then it kills whatever is left of it.
async fn supervise(
    mut process: ProcessTree,
    temp_dir: TempDir,
    memory_limit: ByteSize,
    stop: CancellationToken,
    exit_reason: Arc<SetOnce<Error>>,
) {
    // The server exits when its stdin closes, as happens if the hub is killed. `wait` would close it too.
    let _stdin = process.child.stdin.take();
    let mut descendants = None;
    let reason = match stop.run_until_cancelled(monitor(&mut process, memory_limit, &mut descendants)).await {
        Some(failure) => {
            tracing::warn!("{failure}");
            failure
        }
        None => Error::failed("the browser was stopped"),
    };
    _ = exit_reason.set(reason);

    if let Some(pid) = process.child.id() {
        descendants = Some(Descendants::of(pid));
    }
    process.signal(Signal::TERM);
    _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, process.child.wait()).await;
    if let Some(descendants) = &descendants {
        descendants.kill();
    }
    drop(temp_dir);
}

/// Returns the reason once the server has exited or exceeds `memory_limit`. It updates `descendants` as it goes, since
/// they cannot be traced after their parent has exited.
async fn monitor(process: &mut ProcessTree, memory_limit: ByteSize, descendants: &mut Option<Descendants>) -> Error {
    while tokio::time::timeout(MEMORY_CHECK_INTERVAL, process.child.wait()).await.is_err() {
        let Some(pid) = process.child.id() else { break };
        let measure = move || {
            let current = Descendants::of(pid);
            (current.memory(), current)
        };
        if let Ok((memory, current)) = tokio::task::spawn_blocking(measure).await {
            *descendants = Some(current);
            if memory > memory_limit.0 {
                return memory_limit_error("the browser was restarted", memory_limit);
            }
        }
    }
    Error::failed("the browser crashed")
}

pub fn memory_limit_error(consequence: &str, limit: ByteSize) -> Error {
    Error::failed(format!("{consequence}, because the browser used over {limit}"))
        .hint("to allow more, raise the hub's `browser.memory`")
}
