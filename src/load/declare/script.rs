//! Dispatches a script's declarations by their keyword.

use std::sync::Arc;

use super::builder::DefinitionsBuilder;
use super::fields::Fields;
use super::name::check_name;
use crate::error::Result;
use crate::script::{Declaration, FunctionAddress, Script, ScriptFunction};

const RUN_FIELD: &[&str] = &["run"];
const VERIFY_FIELD: &[&str] = &["webhook", "verify"];
const APPROVAL_CONDITION_FIELD: &[&str] = &["approval", "when"];

impl DefinitionsBuilder<'_> {
    pub fn add_script(&mut self, script: &Arc<Script>, declarations: Vec<Declaration>) {
        for (index, declaration) in declarations.into_iter().enumerate() {
            let location = declaration.location.clone();
            if let Err(error) = self.add_declaration(script, index, declaration) {
                self.errors.push(error.at(location));
            }
        }
    }

    /// Fails if the name or the table as a whole is invalid. Errors in single fields are added to `self.errors`.
    fn add_declaration(&mut self, script: &Arc<Script>, index: usize, declaration: Declaration) -> Result<()> {
        let Declaration { keyword, name, fields, location } = declaration;
        let subject = format!("{keyword} {name}");
        let name = check_name(&keyword, &name)?;
        let values = fields.map_err(|error| error.about(&subject))?;

        let input = self.input;
        let source_text = input.modules.get(&location.file).map_or(&input.text, |module| &module.text);
        let mut fields = Fields::new(subject, values, location.clone(), source_text);
        let services = self.services;
        let function_at = |field| {
            Arc::new(ScriptFunction {
                script: script.clone(),
                target: FunctionAddress { declaration: index, field },
                location: location.clone(),
                services: services.clone(),
            })
        };
        match keyword.as_str() {
            "hub" => self.add_settings(name, &mut fields),
            "agent" => self.add_agent(name, &mut fields, false),
            "team" => self.add_team(name, &mut fields),
            "mcp" => self.add_connector(&name, &mut fields, Some(function_at(APPROVAL_CONDITION_FIELD)), |_, _| None),
            "openapi" => self.add_api_connector(&name, &mut fields, function_at(APPROVAL_CONDITION_FIELD)),
            "database" => self.add_database(name, &mut fields, function_at(APPROVAL_CONDITION_FIELD)),
            "flow" => self.add_flow(name, &mut fields, function_at(RUN_FIELD), function_at(VERIFY_FIELD)),
            _ => {
                let run = function_at(RUN_FIELD);
                let approval_condition = function_at(APPROVAL_CONDITION_FIELD);
                self.add_tool(&keyword, name, &mut fields, run, approval_condition);
            }
        }
        self.errors.extend(fields.finish());
        Ok(())
    }
}
