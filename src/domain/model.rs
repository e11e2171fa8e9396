//! Language models: their providers, their settings and their token usage.

use std::fmt;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::{Error, Result};
use crate::value::{self, List, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    OpenAi,
    Anthropic,
    Azure,
    Gemini,
    OpenRouter,
    Ollama,
    ClaudeLocal,
    CodexLocal,
}

impl Provider {
    const PREFIXES: [(&str, Self); 8] = [
        ("openai", Self::OpenAi),
        ("anthropic", Self::Anthropic),
        ("azure", Self::Azure),
        ("gemini", Self::Gemini),
        ("openrouter", Self::OpenRouter),
        ("ollama", Self::Ollama),
        ("claude-local", Self::ClaudeLocal),
        ("codex-local", Self::CodexLocal),
    ];

    fn prefix(self) -> &'static str {
        Self::PREFIXES.iter().find(|(_, provider)| *provider == self).map_or("", |(prefix, _)| prefix)
    }

    fn is_installed_program(self) -> bool {
        matches!(self, Self::ClaudeLocal | Self::CodexLocal)
    }
}

/// Which of OpenAI's two APIs to use.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OpenAiApi {
    Responses,
    Chat,
}

/// How much a model thinks before it answers.
#[derive(Clone, Debug, PartialEq)]
pub enum Reasoning {
    /// One of [`Reasoning::EFFORTS`].
    Effort(&'static str),
    Tokens(u32),
}

impl Reasoning {
    const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

    fn parse(declared: &Value) -> Result<Self> {
        let text = value::text(declared).trim().to_lowercase();
        let effort = Self::EFFORTS.into_iter().find(|effort| *effort == text).map(Self::Effort);
        effort.or(text.parse().ok().map(Self::Tokens)).ok_or_else(|| {
            Error::invalid(format!("`reasoning` cannot be {declared}"))
                .hint(format!("write a number of tokens, or one of {}", Self::EFFORTS.join(", ")))
        })
    }

    pub fn effort(&self) -> Option<&'static str> {
        match self {
            Self::Effort(effort) => Some(effort),
            Self::Tokens(_) => None,
        }
    }
}

/// A model, written as `provider/name` or as a table. Only `claude-local` and `codex-local` may omit the name.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub provider: Provider,
    pub name: Option<String>,
    pub max_tokens: Option<u32>,
    pub reasoning: Option<Reasoning>,
    pub temperature: Option<f64>,
    pub base_url: Option<String>,
    pub api: Option<OpenAiApi>,
    /// The models to try, in order, when this one is unavailable. They have no fallbacks of their own.
    pub fallback: Vec<Model>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a model's name, or a table with its `name`")]
struct ModelTable {
    name: String,
    max_tokens: Option<NonZeroU32>,
    reasoning: Option<Value>,
    temperature: Option<f64>,
    base_url: Option<String>,
    api: Option<OpenAiApi>,
    #[serde(default)]
    fallback: Value,
}

impl Model {
    /// The accepted spellings, for error messages.
    pub const FORMS: &str = "openai/NAME, anthropic/NAME, azure/NAME, gemini/NAME, openrouter/NAME, ollama/NAME, \
                             claude-local or codex-local";
    /// The variables that contain providers' API keys. Their values are always masked.
    pub const API_KEY_VARIABLES: [&str; 7] = [
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        "AZURE_OPENAI_API_KEY",
        "AZURE_OPENAI_AD_TOKEN",
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
        "OPENROUTER_API_KEY",
    ];

    pub fn parse(text: &str) -> Result<Self> {
        let trimmed = text.trim();
        let (prefix, name) = trimmed.split_once('/').unwrap_or((trimmed, ""));
        let name = Some(name.to_owned()).filter(|name| !name.is_empty());
        let known = Provider::PREFIXES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(prefix));
        let Some((_, provider)) = known.filter(|(_, provider)| name.is_some() || provider.is_installed_program())
        else {
            return Err(Error::invalid(format!("{text:?} is not a model")).hint(format!("write {}", Self::FORMS)));
        };
        Ok(Self {
            provider,
            name,
            max_tokens: None,
            reasoning: None,
            temperature: None,
            base_url: None,
            api: None,
            fallback: Vec::new(),
        })
    }

    /// Reads a `model` field: a name, or a table of settings.
    pub fn from_declaration(declared: Value) -> Result<Self> {
        if let Value::String(name) = &declared {
            return Self::parse(name);
        }
        let table: ModelTable = value::decode(declared)?;
        let model = Self {
            max_tokens: table.max_tokens.map(u32::from),
            reasoning: table.reasoning.as_ref().map(Reasoning::parse).transpose()?,
            temperature: table.temperature,
            base_url: table.base_url.map(|url| url.trim().to_owned()).filter(|url| !url.is_empty()),
            api: table.api,
            fallback: parse_fallback(table.fallback).map_err(|error| error.about("`fallback`"))?,
            ..Self::parse(&table.name)?
        };
        model.check_settings()?;
        Ok(model)
    }

    /// Refuses a setting that is out of range, or that would have no effect with this provider.
    fn check_settings(&self) -> Result<()> {
        let is_program = self.provider.is_installed_program();
        let is_anthropic = self.provider == Provider::Anthropic;
        let has_token_budget = matches!(self.reasoning, Some(Reasoning::Tokens(_)));
        for (setting, is_unsupported) in [
            ("`temperature`", self.temperature.is_some() && is_program),
            ("`base_url`", self.base_url.is_some() && is_program),
            ("`api`", self.api.is_some() && (is_program || is_anthropic)),
            ("`max_tokens`", self.max_tokens.is_some() && self.provider == Provider::CodexLocal),
            ("number for `reasoning`", has_token_budget && !is_anthropic && self.provider != Provider::OpenRouter),
        ] {
            if is_unsupported {
                return Err(Error::invalid(format!("{self} takes no {setting}")));
            }
        }
        if self.temperature.is_some_and(|temperature| !(0.0..=2.0).contains(&temperature)) {
            return Err(Error::invalid("`temperature` must be from 0 to 2"));
        }
        let is_http = |url: &String| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if !self.base_url.iter().all(is_http) {
            return Err(Error::invalid("`base_url` must be a URL that begins with http:// or https://"));
        }
        Ok(())
    }

    /// Returns the name that its provider knows it by.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// Returns this model, and then its fallbacks.
    pub fn with_fallbacks(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.fallback)
    }
}

/// `fallback` is one model or a list of them. A fallback's own fallbacks follow it.
fn parse_fallback(declared: Value) -> Result<Vec<Model>> {
    let entries = match declared {
        Value::Null => Vec::new(),
        one if one.is_string() || one.get("name").is_some() => vec![one],
        list => value::decode::<List<Value>>(list)?.0,
    };
    let mut models = Vec::new();
    for entry in entries {
        let mut model = Model::from_declaration(entry)?;
        let own_fallbacks = std::mem::take(&mut model.fallback);
        models.push(model);
        models.extend(own_fallbacks);
    }
    Ok(models)
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.provider.prefix())?;
        self.name.iter().try_for_each(|name| write!(f, "/{name}"))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct TokenUsage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl std::ops::AddAssign for TokenUsage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}
