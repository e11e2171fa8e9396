//! Collects the definitions and errors of one file.

use std::sync::Arc;

use super::fields::Fields;
use crate::domain::{DefinitionSource, Definitions, Environment, Model, Scope, refers_to_variable};
use crate::error::{Error, Location, Result};
use crate::host::Services;
use crate::load::source_input::SourceInput;
use crate::load::source_path::SourcePath;
use crate::value::{self, Value};

/// What is wrong with a file that still loads.
#[derive(Default, PartialEq)]
pub struct FileDiagnostics {
    /// These fail `hubrun check`, and are warnings elsewhere.
    pub check_errors: Vec<Error>,
    pub warnings: Vec<Error>,
    /// What cannot be used until a variable is set. That may be intended, so not every command reports it.
    pub unusable: Vec<Error>,
}

pub struct DefinitionsBuilder<'a> {
    pub input: &'a SourceInput,
    pub source_path: &'a SourcePath,
    pub environment: &'a Environment,
    pub services: &'a Arc<Services>,
    pub definitions: Definitions,
    pub diagnostics: FileDiagnostics,
    /// Any of these stops the file from loading.
    pub errors: Vec<Error>,
    version: Arc<str>,
}

impl<'a> DefinitionsBuilder<'a> {
    pub fn new(
        input: &'a SourceInput,
        version: Arc<str>,
        environment: &'a Environment,
        services: &'a Arc<Services>,
    ) -> Self {
        Self {
            input,
            source_path: &input.source_path,
            environment,
            services,
            definitions: Definitions::default(),
            diagnostics: FileDiagnostics::default(),
            errors: Vec::new(),
            version,
        }
    }

    pub fn finish(mut self) -> Result<(Definitions, FileDiagnostics), Vec<Error>> {
        self.check_folder_name();
        if self.errors.is_empty() { Ok((self.definitions, self.diagnostics)) } else { Err(self.errors) }
    }

    /// A definition belongs to this file, even if a module declares it on the file's behalf. It then has no line.
    /// Call this before any field is read.
    pub fn source(&self, fields: &Fields) -> DefinitionSource {
        let line = fields.location.line.filter(|_| fields.location.file == self.source_path.path);
        let declared = self.environment.is_withheld.then(|| Arc::new(fields.unread()));
        DefinitionSource { declared, ..self.source_at(line) }
    }

    /// Expands the variables in a setting, which fails if one is not set. A withheld one counts as empty.
    pub(super) fn expand_setting(&self, text: &str) -> Result<String> {
        let expanded = self.environment.expand(text, false, |_| {});
        if self.environment.is_withheld { Ok(expanded.unwrap_or_default()) } else { expanded }
    }

    /// Whether a value cannot be checked, because it needs a withheld variable.
    pub(super) fn is_incomplete(&self, declared: &Value) -> bool {
        self.environment.is_withheld && refers_to_variable(declared)
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn source_at(&self, line: Option<usize>) -> DefinitionSource {
        DefinitionSource {
            location: Location::new(&self.source_path.path, line),
            version: self.version.clone(),
            is_from_tool_dir: self.source_path.is_in_tool_dir(),
            declared: None,
        }
    }

    /// Reads `description`. A missing one fails `hubrun check`, but the file still loads.
    pub fn read_expected_description(&mut self, fields: &mut Fields) -> Option<String> {
        if let Some(error) = fields.missing_field_error("description") {
            self.diagnostics.check_errors.push(error.hint("a model chooses what to call by its description"));
        }
        fields.optional("description")
    }

    /// Reads `model`. Other clients' files have their own names for models, so an unknown one is not an error, and
    /// leaves the choice to the hub. A table is hubrun's own, so a mistake in it is an error.
    pub(super) fn read_model(&mut self, fields: &mut Fields) -> Option<Model> {
        if fields.peek("model").is_some_and(|model| self.is_incomplete(model)) {
            fields.take("model");
        }
        if !fields.peek("model").is_some_and(Value::is_string) {
            return fields.parse("model", |mut table: Value| {
                value::rewrite_strings(&mut table, &mut |text| self.environment.expand(text, false, |_| {}))?;
                Model::from_declaration(table)
            });
        }
        let name = fields.optional("model").filter(|name: &String| !matches!(name.as_str(), "" | "inherit"))?;
        let error = match Model::parse(&name) {
            Ok(model) => return Some(model),
            Err(error) => error,
        };
        let error = fields.field_error("model", error);
        let is_script = self.input.main.is_some();
        if is_script {
            self.diagnostics.check_errors.push(error);
        } else {
            self.diagnostics.warnings.push(error);
        }
        None
    }

    /// Checks that a file such as `agents/buyer/agent.lua` declares `buyer`. Under another name, the agent would not
    /// get the overrides in its folder.
    fn check_folder_name(&mut self) {
        let scope = self.source_path.scope();
        let Definitions { agents, teams, flows, .. } = &self.definitions;
        let declared: Vec<_> = match scope {
            Scope::Agent(_) => agents.iter().map(|agent| (&agent.name, &agent.source)).collect(),
            Scope::Team(_) => teams.iter().map(|team| (&team.name, &team.source)).collect(),
            Scope::Flow(_) => flows.iter().map(|flow| (&flow.name, &flow.source)).collect(),
            Scope::BuiltIn | Scope::Global => return,
        };
        let Some((name, source)) = declared.first() else { return };
        let kind = scope.kind();
        let is_main_file = self.source_path.lowercase_file_name().starts_with(&format!("{kind}."));
        let declares_folder_name = declared.iter().any(|(name, _)| Some(name.as_str()) == scope.owner());
        if is_main_file && !declares_folder_name {
            let message = format!("the folder is that of {scope}, but the {kind} in it is named \"{name}\"");
            self.errors.push(Error::invalid(message).at(source.location.clone()).hint("give both the same name"));
        }
    }
}
