//! The checks behind `hubrun doctor`: what a hub needs from its machine, and how to fix what is missing.
//!
//! [`run_checks`] returns at least one [`Finding`] for each check. A check fails only if the hub uses what it checks.

mod systems;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use futures::future::join_all;

use crate::agent::{self, AgentConfig};
use crate::catalog::Catalog;
use crate::domain::{BrowserSettings, Model, Origin, SMTP_FROM_VARIABLE, SMTP_URL_VARIABLE, Webhook};
use crate::error::{Context, Error, Result};
use crate::hub::Hub;
use crate::process::sandbox::SandboxAccess;
use crate::process::{blocking, child, confine};
use crate::secrets::KEY_VARIABLE;
use crate::value::{self, Value, json};
use crate::{messaging, oidc};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum CheckStatus {
    Ok,
    Warning,
    Failed,
}

impl CheckStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Failed => "failed",
        }
    }
}

pub struct Finding {
    pub check: &'static str,
    pub status: CheckStatus,
    /// What was found, with hints on how to fix it. A check that passes uses only the message.
    pub details: Error,
}

impl Finding {
    fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, status: CheckStatus::Ok, details: Error::failed(message) }
    }

    fn warning(check: &'static str, details: Error) -> Self {
        Self { check, status: CheckStatus::Warning, details }
    }

    fn failed(check: &'static str, details: Error) -> Self {
        Self { check, status: CheckStatus::Failed, details }
    }

    fn from_result(check: &'static str, subject: &str, result: Result<impl std::fmt::Display>) -> Self {
        match result {
            Ok(state) => Self::ok(check, format!("{subject} {state}")),
            Err(error) => Self::failed(check, error.about(subject)),
        }
    }

    pub fn to_json(&self) -> Value {
        json!({
            "check": self.check,
            "status": self.status.as_str(),
            "message": self.details.message(),
            "place": self.details.location().map(ToString::to_string),
            "hints": self.details.hints(),
        })
    }
}

pub async fn run_checks(root: &Path) -> Result<Vec<Finding>> {
    let (hub, load_errors) = Hub::load(root).await?;
    let snapshot = hub.snapshot();
    let catalog = snapshot.catalog();
    let database = check_database(&hub);
    let (connectors, models, browser) =
        tokio::join!(check_connectors(&hub), check_models(catalog), check_browser(&hub, catalog));
    let systems = systems::check_systems(catalog).await;

    let mut findings = check_files(&hub, load_errors);
    findings.extend(check_variables(catalog, hub.unusable_definitions()));
    findings.extend(connectors);
    findings.push(check_sandbox(catalog).await);
    findings.push(browser);
    findings.extend(models);
    findings.extend(hub.model_warnings().into_iter().map(|warning| Finding::warning("model", warning)));
    findings.extend(check_sign_in(catalog).await);
    for service in catalog.settings.messaging.keys() {
        findings.push(Finding::from_result(service.key(), service.name(), messaging::check(&hub, *service).await));
    }
    findings.extend(systems);
    findings.extend(check_key_variable(&hub, catalog));
    findings.push(database);
    hub.close().await;

    let mask_secrets = |finding: Finding| Finding { details: hub.mask().error(finding.details), ..finding };
    Ok(findings.into_iter().map(mask_secrets).collect())
}

fn ok_if_empty(findings: Vec<Finding>, check: &'static str, message: &str) -> Vec<Finding> {
    if findings.is_empty() { vec![Finding::ok(check, message)] } else { findings }
}

fn check_database(hub: &Hub) -> Finding {
    let result = blocking(|| {
        hub.store().prepare()?;
        hub.store().check_integrity()
    });
    Finding::from_result("database", &hub.store().location(), result.map(|()| "is whole"))
}

/// The first release did not read it there, so a hub that has it may have its secrets under the key file.
fn check_key_variable(hub: &Hub, catalog: &Catalog) -> Option<Finding> {
    let is_in_file = catalog.environment.unrestricted.contains_key(KEY_VARIABLE);
    let is_ignored = is_in_file && !hub.store().is_shared() && std::env::var_os(KEY_VARIABLE).is_none();
    let warning = Error::invalid(format!("on SQLite, {KEY_VARIABLE} is not read from .env, so the key file is used"));
    is_ignored.then(|| Finding::warning("database", warning.hint("set it in the environment")))
}

async fn check_sign_in(catalog: &Catalog) -> Option<Finding> {
    let settings = catalog.settings.auth.as_ref()?;
    let result = oidc::Provider::discover(settings).await;
    Some(Finding::from_result("sign-in", "`auth`", result.map(|_| "has a provider that answers")))
}

fn check_files(hub: &Hub, load_errors: Vec<Error>) -> Vec<Finding> {
    let errors = load_errors.into_iter().chain(hub.diagnostics().errors);
    let findings = errors.map(|error| Finding::failed("files", error)).collect();
    ok_if_empty(findings, "files", "every file loads")
}

/// A script may work without a variable that it lists, so these findings are only warnings.
fn check_variables(catalog: &Catalog, mut warnings: Vec<Error>) -> Vec<Finding> {
    for tool in catalog.all_tools() {
        if tool.origin == Origin::BuiltIn || tool.disabled.is_some() {
            continue;
        }
        let Some(uses) = &tool.uses else { continue };
        let for_mail = [SMTP_URL_VARIABLE, SMTP_FROM_VARIABLE].into_iter().filter(|_| !uses.email.is_empty());
        for name in uses.env.iter().chain(&uses.secrets).map(String::as_str).chain(for_mail) {
            if catalog.environment.values_of(name).all(|value| value.is_empty()) {
                let warning = Error::invalid(format!("\"{}\" uses {name}, which is not set", tool.name))
                    .at(tool.source.location.clone())
                    .hint(format!("if it needs that, set {name} in .env or in the environment"));
                warnings.push(warning);
            }
        }
    }
    for flow in catalog.flows.values() {
        if let Some(Webhook { secret, .. }) = &flow.webhook
            && catalog.environment.values_of(secret).all(|value| value.is_empty())
        {
            let message =
                format!("the webhook of flow \"{}\" refuses everything, since {secret} is not set", flow.name);
            warnings.push(Error::invalid(message).at(flow.source.location.clone()));
        }
    }
    let findings = warnings.into_iter().map(|warning| Finding::warning("variables", warning)).collect();
    ok_if_empty(findings, "variables", "every variable that the hub uses is set")
}

async fn check_connectors(hub: &Hub) -> Vec<Finding> {
    let snapshot = hub.snapshot();
    let enabled = snapshot.catalog().connectors.iter().filter(|connector| snapshot.supervisor_of(connector).is_some());
    let health_reports = join_all(enabled.map(|connector| hub.connect_to(connector))).await;
    let findings = health_reports.iter().map(connector_finding).collect();
    ok_if_empty(findings, "connectors", "the hub has no connectors")
}

fn connector_finding(health: &Value) -> Finding {
    let result = if health["state"] == "up" {
        Ok(format!("is up; tools: {}", health["tools"].as_array().map_or(0, Vec::len)))
    } else {
        let message = health["error"].as_str().unwrap_or("it has not answered yet");
        Err(Error::failed(message).hint(format!("check its command or URL in {}", value::text(&health["source"]))))
    };
    Finding::from_result("connectors", &health["name"].to_string(), result)
}

async fn check_sandbox(catalog: &Catalog) -> Finding {
    if !catalog.settings.sandbox {
        let warning = Error::failed("it is off, so external tools and `bash` have the owner's rights")
            .hint("remove `sandbox = false` from the hub's settings");
        return Finding::warning("sandbox", warning);
    }
    let has_external_tools = catalog.all_tools().any(|tool| tool.origin == Origin::External);
    match probe_sandbox(catalog).await {
        Err(error) if !has_external_tools => Finding::warning("sandbox", error),
        result => Finding::from_result("sandbox", "the sandbox", result.map(|()| "works")),
    }
}

/// Runs a shell that does nothing inside the sandbox.
async fn probe_sandbox(catalog: &Catalog) -> Result<()> {
    let temp_dir = tempfile::tempdir().context(|| "no temporary folder")?;
    let mut command = child::command("sh");
    command.args(["-c", ":"]);
    confine::confine(&mut command, &SandboxAccess::basic(&catalog.layout, temp_dir.path()))?;
    let status = command.status().await.context(|| "no program starts in it")?;
    if !status.success() {
        return Err(Error::failed(format!("`sh` fails in it: {status}")));
    }
    Ok(())
}

async fn check_browser(hub: &Hub, catalog: &Catalog) -> Finding {
    let Some(BrowserSettings { cdp_url, mcp_url, .. }) = &catalog.settings.browser else {
        return Finding::ok("browser", "the hub does not use one");
    };
    let result = if let Some(error) = hub.browser_error() {
        Err(error)
    } else if let Some(url) = mcp_url.as_ref().or(cdp_url.as_ref()) {
        probe_tcp(url).await.map(|()| "answers")
    } else {
        Ok("is installed, and so is Node.js")
    };
    Finding::from_result("browser", "the browser", result)
}

async fn probe_tcp(url: &str) -> Result<()> {
    let url = url::Url::parse(url).context(|| "its URL is not valid")?;
    let address = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    let connection = tokio::time::timeout(CONNECT_TIMEOUT, tokio::net::TcpStream::connect(&address)).await;
    if let Ok(Ok(_)) = connection {
        return Ok(());
    }
    Err(Error::failed(format!("nothing answers at {address}")).hint("start it, or correct `cdp_url` or `mcp_url`"))
}

async fn check_models(catalog: &Catalog) -> Vec<Finding> {
    let default_model = match AgentConfig::default_model(catalog).transpose() {
        Ok(model) => model,
        Err(error) => return vec![Finding::failed("model", error.about("HUBRUN_MODEL"))],
    };
    let declared = catalog.agents.values().filter_map(|agent| agent.model.as_ref()).chain(&default_model);
    let by_address = |model: &'_ Model| (model.to_string(), model.base_url.clone());
    let models: BTreeMap<_, _> =
        declared.flat_map(Model::with_fallbacks).map(|model| (by_address(model), model)).collect();
    if models.is_empty() {
        let warning = Error::invalid("none is set, so `ask`, `chat` and `eval` cannot be used")
            .hint(format!("set HUBRUN_MODEL in .env to {}", Model::FORMS));
        return vec![Finding::warning("model", warning)];
    }
    join_all(models.into_values().map(|model| check_model(catalog, model))).await
}

async fn check_model(catalog: &Catalog, model: &Model) -> Finding {
    match agent::probe(&catalog.environment, model).await {
        Ok(Some(warning)) => Finding::warning("model", warning.about(model)),
        result => Finding::from_result("model", &model.to_string(), result.map(|_| "is ready")),
    }
}
