//! From a file's declarations to definitions.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::fields::Fields;
use super::source_path::SourcePath;
use super::unit::{Diagnostics, SourceInput};
use super::uses;
use crate::clock;
use crate::domain::{
    Agent, Allowlist, BrowserSettings, DefinitionKind, Definitions, Environment, Flow, Guard, Layout, Model, Origin,
    ResourceTemplate, Schedule, Scope, Settings, Source, Surface, Team, Tool,
};
use crate::error::{Error, Location, Result};
use crate::host::Services;
use crate::schema::{Schema, types};
use crate::script::{Declaration, Script, ScriptFunction, Target};
use crate::value::{self, HumanDuration, List, Map, Value, json, marker};

/// The definitions of one file, as they are gathered.
pub struct Declaring<'a> {
    pub material: &'a SourceInput,
    pub site: &'a SourcePath,
    pub environment: &'a Environment,
    pub services: &'a Arc<Services>,
    pub definitions: Definitions,
    pub remarks: Diagnostics,
    pub errors: Vec<Error>,
    version: Arc<str>,
}

pub fn script(file: &mut Declaring, script: &Arc<Script>, declarations: Vec<Declaration>) {
    let material = file.material;
    for (index, Declaration { keyword, name, fields, location }) in declarations.into_iter().enumerate() {
        let subject = format!("{keyword} {name}");
        let named =
            check_name(&keyword, &name).and_then(|name| Ok((name, fields.map_err(|error| error.about(&subject))?)));
        let Ok((name, fields)) = named.map_err(|error| file.errors.push(error.at(location.clone()))) else { continue };
        let text = material.modules.get(&location.file).map_or(&material.text, |module| &module.text);
        let mut fields = Fields::new(subject, fields, location.clone(), text);
        let services = file.services;
        let entry = |field| {
            Arc::new(ScriptFunction {
                script: script.clone(),
                target: Target { declaration: index, field },
                location: location.clone(),
                services: services.clone(),
            })
        };
        match keyword.as_str() {
            "hub" => file.hub(name, &mut fields),
            "agent" => file.agent(name, &mut fields),
            "team" => file.team(name, &mut fields),
            "mcp" => file.connector(&name, &mut fields, Some(entry(&["approval", "when"])), |_, _| None),
            "flow" => file.flow(name, &mut fields, entry(&["run"])),
            _ => file.tool(&keyword, name, &mut fields, entry(&["run"]), entry(&["approval", "when"])),
        }
        file.errors.extend(fields.finish());
    }
}

pub fn check_name(keyword: &str, name: &Value) -> Result<String> {
    let example =
        || format!("write `{keyword} \"name\" {{ ... }}` in Lua, or `{keyword}(\"name\", #{{ ... }})` in Rhai");
    let name =
        name.as_str().ok_or_else(|| Error::invalid(format!("`{keyword}` takes a name first")).hint(example()))?;
    let longest = if keyword == "flow" {
        Tool::MAX_NAME_LENGTH - DefinitionKind::Flow.prefix().len()
    } else {
        Tool::MAX_NAME_LENGTH
    };
    let is_tool = !matches!(keyword, "hub" | "agent" | "team" | "mcp" | "prompt" | "resource");
    if name.is_empty() || (is_tool && (name.len() > longest || !name.chars().all(Tool::is_name_character))) {
        return Err(Error::invalid(format!("{name:?} cannot be the name of a {keyword}"))
            .hint(format!("use up to {longest} of a-z, A-Z, 0-9, `_` and `-`, which is what models accept")));
    }
    if (is_tool && DefinitionKind::of(name) != DefinitionKind::Tool) || (keyword == "tool" && name.starts_with("mcp__"))
    {
        return Err(Error::invalid(format!(
            "{name:?} begins as the names do that the hub gives to flows, agents and the like"
        )));
    }
    Ok(name.to_owned())
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Annotations {
    title: Option<String>,
    read_only_hint: Option<bool>,
    destructive_hint: Option<bool>,
    idempotent_hint: Option<bool>,
    open_world_hint: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Webhook {
    secret: String,
}

impl<'a> Declaring<'a> {
    pub fn new(
        material: &'a SourceInput,
        version: Arc<str>,
        environment: &'a Environment,
        services: &'a Arc<Services>,
    ) -> Self {
        let (definitions, remarks, errors) = Default::default();
        Self { material, site: &material.site, environment, services, definitions, remarks, errors, version }
    }

    pub fn finish(mut self) -> Result<(Definitions, Diagnostics), Vec<Error>> {
        self.check_folder_name();
        if self.errors.is_empty() { Ok((self.definitions, self.remarks)) } else { Err(self.errors) }
    }

    /// A definition is the file's, even where a module declares it for the file.
    pub fn source(&self, fields: &Fields) -> Source {
        let line = fields.location.line.filter(|_| fields.location.file == self.site.path);
        Source {
            location: Location::new(&self.site.path, line),
            version: self.version.clone(),
            is_from_tool_dir: self.site.is_borrowed(),
        }
    }

    /// Under another name, an agent would be without the overrides in its folder.
    fn check_folder_name(&mut self) {
        let (scope, all) = (self.site.scope(), &self.definitions);
        let declared: Vec<_> = match scope {
            Scope::Agent(_) => all.agents.iter().map(|one| (&one.name, &one.source)).collect(),
            Scope::Team(_) => all.teams.iter().map(|one| (&one.name, &one.source)).collect(),
            Scope::Flow(_) => all.flows.iter().map(|one| (&one.name, &one.source)).collect(),
            Scope::BuiltIn | Scope::Global => return,
        };
        let has_own_name = declared.iter().any(|(name, _)| Some(name.as_str()) == scope.owner());
        if let Some((name, source)) = declared
            .first()
            .filter(|_| !has_own_name && self.site.file_name().starts_with(&format!("{}.", scope.kind())))
        {
            let message = format!("the folder is that of {scope}, but the {} in it is named \"{name}\"", scope.kind());
            self.errors.push(Error::invalid(message).at(source.location.clone()).hint("give both the same name"));
        }
    }

    pub fn description(&mut self, fields: &mut Fields, needed: bool) -> Option<String> {
        let missing = fields.missing("description").filter(|_| needed);
        self.remarks.faults.extend(missing.map(|error| error.hint("a model chooses what to call by its description")));
        fields.optional("description")
    }

    /// Also an override, a prompt or a resource.
    fn tool(
        &mut self,
        keyword: &str,
        name: String,
        fields: &mut Fields,
        run: Arc<ScriptFunction>,
        when: Arc<ScriptFunction>,
    ) {
        let is_override = keyword == "override";
        if !is_override {
            fields.require("run", "give it a function that takes the arguments and returns the result");
        }
        let description = self.description(fields, !is_override);
        if fields.peek("params").is_some() && fields.peek("schema").is_some() {
            fields.refuse("schema", Error::invalid("give `params` or `schema`, not both"));
        }
        let address = (keyword == "resource").then(|| address(&name, fields)).flatten();
        let params =
            params(fields).or(fields.parsed("schema", Schema::from_json_schema)).or(address.as_ref().map(variables));
        let guard = Guard {
            restricted: uses::restricted(fields, self.site.permission()),
            approval: uses::approval(fields, Some(when)),
        };
        let (uses, disabled) = uses::uses(fields, self.environment, !guard.restricted.is_empty());
        let scope = self.site.scope();
        let (name, origin) = match address {
            Some(address) => (DefinitionKind::Resource.qualify(&name), Origin::Resource(address.into())),
            None if keyword == "prompt" => (DefinitionKind::Prompt.qualify(&name), Origin::Prompt),
            None => (name, if scope == Scope::BuiltIn { Origin::BuiltIn } else { Origin::Script }),
        };
        self.definitions.tools.push(Arc::new(Tool {
            is_override,
            description,
            params,
            returns: fields.parsed("returns", |note: Value| types::schema(&note).map(Schema::new)),
            uses,
            timeout: timeout(fields, "timeout"),
            annotations: annotations(fields),
            guard,
            handler: fields.function("run").then_some(run as _),
            disabled,
            ..Tool::new(name, scope, self.source(fields), origin)
        }));
    }

    pub fn agent(&mut self, name: String, fields: &mut Fields) {
        let (description, model) = (self.description(fields, false), self.model(fields));
        self.definitions.agents.push(Arc::new(Agent {
            name,
            source: self.source(fields),
            description,
            model,
            max_turns: fields.optional::<std::num::NonZeroU32>("max_turns").map_or(Agent::DEFAULT_MAX_TURNS, u32::from),
            instructions: fields.optional("instructions"),
            tools: fields.parsed("tools", |List(entries)| Allowlist::new(entries)),
            agents: fields.list("agents").unwrap_or_default(),
            flows: fields.list("flows").unwrap_or_default(),
            restricted: uses::restricted(fields, self.site.permission()),
        }));
    }

    /// Other clients' files name models in their own way, so one that is not known leaves the choice to the hub.
    fn model(&mut self, fields: &mut Fields) -> Option<String> {
        let written = fields.optional::<String>("model").filter(|model| !matches!(model.as_str(), "" | "inherit"))?;
        let unknown = Model::parse(&written).err().map(|error| fields.remark("model", error));
        let model = unknown.is_none().then_some(written);
        if self.material.main.is_some() { &mut self.remarks.faults } else { &mut self.remarks.warnings }
            .extend(unknown);
        model
    }

    pub fn team(&mut self, name: String, fields: &mut Fields) {
        let description = self.description(fields, false);
        self.definitions.teams.push(Arc::new(Team {
            name,
            source: self.source(fields),
            description,
            instructions: fields.optional("instructions"),
            lead: fields.optional("lead"),
            members: fields.list("members").unwrap_or_default(),
            restricted: uses::restricted(fields, self.site.permission()),
        }));
    }

    fn flow(&mut self, name: String, fields: &mut Fields, body: Arc<ScriptFunction>) {
        fields.require("run", "give it a function that takes the arguments and `job`");
        fields.function("run");
        let (description, restricted) =
            (self.description(fields, true), uses::restricted(fields, self.site.permission()));
        let (uses, disabled) = uses::uses(fields, self.environment, !restricted.is_empty());
        let (webhook, schedule) =
            (fields.optional::<Webhook>("webhook").map(|webhook| webhook.secret), schedule(fields));
        // A webhook's flow that declares no parameters gets the whole delivery.
        let params = params(fields).unwrap_or_else(|| {
            if webhook.is_some() { Schema::new(json!({ "type": "object" })) } else { Schema::empty() }
        });
        if let Some((name, _)) = params.properties().find(|(name, _)| schedule.is_some() && params.requires(name)) {
            fields.refuse(
                "schedule",
                Error::invalid(format!("a scheduled run has no arguments, so `{name}` must be optional")),
            );
        }
        self.definitions.flows.push(Arc::new(Flow {
            name,
            source: self.source(fields),
            description: description.unwrap_or_default(),
            params,
            uses: uses.unwrap_or_default(),
            restricted,
            schedule,
            run_as: fields.optional("run_as"),
            webhook,
            concurrency: fields.optional::<std::num::NonZeroU32>("concurrency").map(u32::from),
            timeout: timeout(fields, "timeout"),
            body,
            disabled,
        }));
    }

    fn hub(&mut self, name: String, fields: &mut Fields) {
        if !Layout::HUB_FILES.contains(&self.site.path.as_str()) {
            fields.refuse("", Error::invalid("it belongs in hub.lua or hub.rhai"));
        }
        fields.rewrite_strings(|text| self.environment.expand(text, false, |_| {}));
        let defaults = Settings::default();
        let model = self.model(fields);
        self.definitions.settings = Some(Settings {
            browser: fields.parsed("browser", BrowserSettings::parse).flatten(),
            connect: fields.parsed("connect", connect).flatten(),
            code_mode: fields.optional("code_mode").unwrap_or(defaults.code_mode),
            model,
            files: fields.optional("files").unwrap_or(defaults.files),
            allow_private: fields.optional("allow_private").unwrap_or(defaults.allow_private),
            name,
            location: Some(fields.location.clone()),
            description: fields.optional("description"),
            agent: fields.optional("agent").filter(|agent: &String| !agent.is_empty()),
            restricted_surfaces: fields
                .optional::<List<Surface>>("restricted_surfaces")
                .map_or(defaults.restricted_surfaces, |list| list.0),
            limits: fields.optional("limits").unwrap_or(defaults.limits),
            notify: fields.optional("notify").filter(|tool: &String| !tool.is_empty()),
            sandbox: fields.optional("sandbox").unwrap_or(defaults.sandbox),
        });
    }
}

fn connect(written: Value) -> Result<Option<Duration>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Connect {
        within: HumanDuration,
    }
    match written {
        Value::Bool(on) => Ok(on.then_some(Settings::CONNECT_LINK_LIFETIME)),
        table => value::decode(table).map(|Connect { within }| Some(within.0)),
    }
}

fn address(name: &str, fields: &mut Fields) -> Option<ResourceTemplate> {
    let (uri, mime_type) = (fields.optional("uri").unwrap_or_else(|| name.to_owned()), fields.optional("mime_type"));
    ResourceTemplate::new(uri, mime_type).map_err(|error| fields.refuse("uri", error)).ok()
}

fn variables(address: &ResourceTemplate) -> Arc<Schema> {
    let properties: Map = address.variables.iter().map(|name| (name.clone(), json!({ "type": "string" }))).collect();
    Schema::new(json!({ "type": "object", "properties": properties }))
}

fn params(fields: &mut Fields) -> Option<Arc<Schema>> {
    fields.parsed("params", |note: Value| match types::schema(&note) {
        Ok(schema) if schema["type"] == "object" => Ok(Schema::new(schema)),
        Err(error) if note.is_object() && value::marked(&note, marker::FUNCTION).is_none() => Err(error),
        _ => Err(Error::invalid("expected a table of named types")),
    })
}

pub fn timeout(fields: &mut Fields, name: &'static str) -> Option<Duration> {
    fields.parsed(
        name,
        |HumanDuration(timeout)| {
            if timeout.is_zero() { Err(Error::invalid("it must be more than 0")) } else { Ok(timeout) }
        },
    )
}

pub fn annotations(fields: &mut Fields) -> Option<Map> {
    let Value::Object(mut hints) = json!(fields.optional::<Annotations>("annotations")?) else { return None };
    hints.retain(|_, hint| !hint.is_null());
    Some(hints)
}

fn schedule(fields: &mut Fields) -> Option<Schedule> {
    let zone = fields.parsed("timezone", |name: String| clock::zone(&name)).unwrap_or(TimeZone::UTC);
    fields.parsed("schedule", |text: String| {
        let wrong = |why: &dyn std::fmt::Display| {
            Error::invalid(format!("{text:?} is not a cron line: {why}"))
                .hint("it has five fields, minute hour day month weekday, as in \"30 2 * * 1-5\"")
        };
        let count = text.split_whitespace().count();
        let cron = if count == 5 || text.starts_with('@') {
            text.trim().parse().map_err(|why| wrong(&why))
        } else {
            Err(wrong(&format_args!("it has {count} fields")))
        };
        let schedule = Schedule { cron: cron?, text: text.clone(), zone };
        schedule.next_after(clock::now()).map(|_| schedule).ok_or_else(|| wrong(&"that day never comes"))
    })
}
