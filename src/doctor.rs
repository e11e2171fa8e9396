//! What a hub needs of its machine, and how to mend what is missing. Only what the hub uses can fail.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use futures::future::join_all;

use crate::agent::{self, AgentConfig};
use crate::catalog::Catalog;
use crate::domain::{BrowserSettings, Model, Origin};
use crate::error::{Context, Error, Result};
use crate::hub::Hub;
use crate::process::sandbox::SandboxAccess;
use crate::process::{blocking, child, confine};
use crate::value::{self, Value, json};

const PATIENCE: Duration = Duration::from_secs(5);

pub struct Finding {
    pub check: &'static str,
    pub status: &'static str,
    /// What was found. Its hints say how to mend it.
    pub about: Error,
}

impl Finding {
    fn ok(check: &'static str, about: impl Into<String>) -> Self {
        Self { check, status: "ok", about: Error::failed(about) }
    }

    fn warning(check: &'static str, about: Error) -> Self {
        Self { check, status: "warning", about }
    }

    fn of(check: &'static str, subject: &str, result: Result<impl std::fmt::Display>) -> Self {
        match result {
            Ok(state) => Self::ok(check, format!("{subject} {state}")),
            Err(about) => Self { check, status: "failed", about: about.about(subject) },
        }
    }

    pub fn to_json(&self) -> Value {
        let Self { check, status, about } = self;
        let location = about.location().map(ToString::to_string);
        json!({ "check": check, "status": status, "message": about.message(), "place": location, "hints": about.hints() })
    }
}

pub async fn examine(root: &Path) -> Result<Vec<Finding>> {
    let (hub, mistakes) = Hub::load(root).await?;
    let (snapshot, store) = (hub.snapshot(), hub.store());
    let catalog = snapshot.catalog();
    let database = blocking(|| store.prepare().and_then(|()| store.check_integrity())).map(|()| "is whole");
    let (connectors, models, browser) = tokio::join!(connectors(&hub), models(catalog), browser(&hub, catalog));
    let files = mistakes.into_iter().chain(hub.diagnostics().faults).map(|about| Finding {
        check: "files",
        status: "failed",
        about,
    });
    let findings = [
        or_ok(files.collect(), "files", "every file loads"),
        or_ok(variables(catalog), "variables", "all that the hub uses are set"),
        or_ok(connectors, "connectors", "there are none to connect to"),
        vec![sandbox(catalog).await, browser],
        models,
        vec![Finding::of("database", ".hubrun/hub.db", database)],
    ];
    hub.close().await;
    let masked = |finding: Finding| Finding { about: hub.mask().error(finding.about), ..finding };
    Ok(findings.into_iter().flatten().map(masked).collect())
}

fn or_ok(findings: Vec<Finding>, check: &'static str, about: &str) -> Vec<Finding> {
    if findings.is_empty() { vec![Finding::ok(check, about)] } else { findings }
}

/// A script may well do without one, so these only warn.
fn variables(catalog: &Catalog) -> Vec<Finding> {
    let own = catalog.all_tools().filter(|tool| tool.origin != Origin::BuiltIn && tool.disabled.is_none());
    let unset = own.flat_map(|tool| {
        let names = tool.uses.iter().flat_map(|uses| uses.env.iter().chain(&uses.secrets));
        names.filter(|name| catalog.environment.values_of(name).all(|value| value.is_empty())).map(|name| {
            Error::invalid(format!("\"{}\" uses {name}, which is not set", tool.name))
                .at(tool.source.location.clone())
                .hint(format!("if it needs that, set {name} in .env or in the environment"))
        })
    });
    catalog.disabled().into_iter().chain(unset).map(|about| Finding::warning("variables", about)).collect()
}

async fn connectors(hub: &Hub) -> Vec<Finding> {
    let snapshot = hub.snapshot();
    let enabled = snapshot.catalog().connectors.iter().filter(|connector| snapshot.supervisor_of(connector).is_some());
    let finding = |health: Value| {
        let state = match (health["state"].as_str(), health["error"].as_str()) {
            (Some("up"), _) => Ok(format!("is up; tools: {}", health["tools"].as_array().map_or(0, Vec::len))),
            (_, why) => Err(Error::failed(why.unwrap_or("it has not answered yet"))
                .hint(format!("check its command or URL in {}", value::text(&health["source"])))),
        };
        Finding::of("connectors", &health["name"].to_string(), state)
    };
    join_all(enabled.map(|connector| hub.connect_to(connector))).await.into_iter().map(finding).collect()
}

async fn sandbox(catalog: &Catalog) -> Finding {
    if !catalog.settings.sandbox {
        let off = Error::failed("it is off, so external tools and `bash` have the owner's rights");
        return Finding::warning("sandbox", off.hint("take `sandbox = false` out of the hub's settings"));
    }
    let tried = async {
        let (scratch, mut command) = (tempfile::tempdir().context(|| "no temporary folder")?, child::command("sh"));
        confine::confine(
            command.args(["-c", ":"]),
            &SandboxAccess::basic(&catalog.layout, scratch.path(), scratch.path()),
        )?;
        let status = command.status().await.context(|| "no program starts in it")?;
        status.success().then_some("works").ok_or_else(|| Error::failed(format!("`sh` fails in it: {status}")))
    };
    match tried.await {
        Err(why) if catalog.all_tools().all(|tool| tool.origin != Origin::External) => Finding::warning("sandbox", why),
        result => Finding::of("sandbox", "the sandbox", result),
    }
}

async fn browser(hub: &Hub, catalog: &Catalog) -> Finding {
    let Some(BrowserSettings { cdp_url, mcp_url, .. }) = &catalog.settings.browser else {
        return Finding::ok("browser", "the hub does not use one");
    };
    let state = match (hub.browser_error(), mcp_url.as_ref().or(cdp_url.as_ref())) {
        (Some(missing), _) => Err(missing),
        (None, Some(url)) => listens(url).await.map(|()| "answers"),
        (None, None) => Ok("is installed, and so is Node.js"),
    };
    Finding::of("browser", "the browser", state)
}

async fn listens(url: &str) -> Result<()> {
    let url = url::Url::parse(url).context(|| "its URL is wrong")?;
    let address = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    let connected = tokio::time::timeout(PATIENCE, tokio::net::TcpStream::connect(&address)).await;
    connected.ok().and_then(Result::ok).map(drop).ok_or_else(|| {
        Error::failed(format!("nothing answers at {address}")).hint("start it, or correct `cdp_url` or `mcp_url`")
    })
}

async fn models(catalog: &Catalog) -> Vec<Finding> {
    let of_agents = catalog.agents.values().filter_map(|agent| agent.model.clone());
    let named: BTreeSet<_> = of_agents.chain(AgentConfig::model_of_hub(catalog)).collect();
    if named.is_empty() {
        let none = Error::invalid("none is set, so `ask`, `chat` and `eval` cannot be used");
        return vec![Finding::warning("model", none.hint(format!("set HUBRUN_MODEL in .env to {}", Model::FORMS)))];
    }
    let probe = async |name: &String| agent::probe(&catalog.environment, Model::parse(name)?).await;
    let finding = async |name: &String| match probe(name).await {
        Ok(Some(doubt)) => Finding::warning("model", doubt.about(name)),
        result => Finding::of("model", name, result.map(|_| "is ready")),
    };
    join_all(named.iter().map(finding)).await
}
