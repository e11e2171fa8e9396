//! The problems of a hub that loads.

use super::Hub;
use super::snapshot::callable_tools;
use crate::access::{Permissions, Policy, SameGrants};
use crate::agent::{self, AgentConfig};
use crate::domain::{Caller, Origin, Service};
use crate::error::{Error, Result};

#[derive(Default)]
pub(crate) struct HubDiagnostics {
    /// These fail `check`, and are warnings elsewhere.
    pub errors: Vec<Error>,
    /// Those of `errors` that are about a file which does not load, and which the hub can start without.
    pub file_errors: Vec<Error>,
    pub warnings: Vec<Error>,
    /// What is disabled, for example until a variable is set. That may be intended, so not every command reports it.
    pub disabled: Vec<Error>,
}

impl HubDiagnostics {
    pub fn all(self) -> Vec<Error> {
        [self.errors, self.warnings, self.disabled].concat()
    }
}

impl Hub {
    /// Returns the problems of the live snapshot, masked.
    pub(crate) fn diagnostics(&self) -> HubDiagnostics {
        let snapshot = self.snapshot();
        let catalog = snapshot.catalog();
        let mask = self.mask();

        let mut errors = snapshot.load_diagnostics.check_errors.clone();
        let mut warnings = snapshot.load_diagnostics.warnings.clone();
        for diagnostics in snapshot.files.iter().map(|file| &file.diagnostics) {
            errors.extend_from_slice(&diagnostics.check_errors);
            warnings.extend_from_slice(&diagnostics.warnings);
        }
        errors.extend(catalog.dangling_references());
        warnings.extend(catalog.warnings());
        let mut disabled = self.unusable_definitions();
        disabled.extend(self.browser_error());

        let mask_all = |errors: Vec<Error>| errors.into_iter().map(|error| mask.error(error)).collect();
        HubDiagnostics {
            file_errors: mask_all(snapshot.load_diagnostics.check_errors.clone()),
            errors: mask_all(errors),
            warnings: mask_all(warnings),
            disabled: mask_all(disabled),
        }
    }

    /// Returns why each definition that is disabled, or lacks a variable, cannot be used.
    pub(crate) fn unusable_definitions(&self) -> Vec<Error> {
        let snapshot = self.snapshot();
        let unusable = snapshot.files.iter().flat_map(|file| file.diagnostics.unusable.clone());
        snapshot.catalog().disabled_reasons().into_iter().chain(unusable).collect()
    }

    /// Returns a warning for each schema and each list of tools that a model is not offered as it is. It covers the
    /// tools of the connectors that have been started.
    pub(crate) fn model_warnings(&self) -> Vec<Error> {
        let snapshot = self.snapshot();
        let catalog = &snapshot.gate().catalog;
        let mut warnings = Vec::new();
        for tool in catalog
            .all_tools()
            .filter(|tool| !matches!(tool.origin, Origin::Prompt | Origin::Resource(_) | Origin::Database { .. }))
        {
            let warning = tool.params.as_ref().and_then(|params| agent::schema_warning(&tool.name, params));
            warnings.extend(warning.map(|warning| warning.at(tool.source.location.clone())));
        }
        let every_permission = SameGrants(catalog.permissions().into_iter().collect());
        let tools_of = |caller: Caller| {
            let permissions = Permissions::without_settings(&caller, &every_permission);
            callable_tools(&Policy::new(catalog, permissions))
        };
        let default_model = AgentConfig::default_model(catalog).and_then(Result::ok);
        for agent in catalog.agents.values() {
            let Some(model) = agent.model.as_ref().or(default_model.as_ref()) else { continue };
            let warning = agent::tool_count_warning(model, &tools_of(Caller::local().as_agent(&agent.name)));
            let subject = format!("agent \"{}\"", agent.name);
            warnings.extend(warning.map(|warning| warning.about(subject).at(agent.source.location.clone())));
        }
        if let Some(model) = default_model.filter(|_| catalog.settings.agent.is_none()) {
            warnings.extend(agent::tool_count_warning(&model, &tools_of(Caller::local())));
        }
        warnings.into_iter().map(|warning| self.mask().error(warning)).collect()
    }

    /// Returns an error if the browser needs something that is not installed.
    pub(crate) fn browser_error(&self) -> Option<Error> {
        self.0.browser.lock().as_ref()?.missing()
    }

    /// Returns the undefined names inside functions, which would fail when they are reached. Call this on a worker.
    pub(crate) fn unknown_names(&self) -> Vec<Error> {
        self.0.loader.lock().unknown_names()
    }

    /// Returns a warning for each file that looks meant for the hub and is not used. Call this on a worker.
    pub(crate) fn unused_files(&self) -> Vec<Error> {
        let mut warnings = self.0.loader.lock().unused_files();
        if self.snapshot().catalog().settings.messaging.contains_key(&Service::WhatsApp) {
            warnings.retain(|warning| warning.location().is_none_or(|place| place.file != "identity"));
        }
        warnings
    }
}
