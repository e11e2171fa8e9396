//! The environment variables that each program needs for its provider, as prefixes of their names. A cloud's
//! credentials are passed only if the program is set up to use that cloud.

use std::path::PathBuf;

use crate::domain::Environment;
use crate::value::{self, Value};

const CLAUDE: [&str; 6] = [
    "ANTHROPIC_",
    "CLAUDE_CONFIG_DIR",
    "CLAUDE_CODE_OAUTH_",
    "CLAUDE_CODE_USE_",
    "CLAUDE_CODE_SKIP_",
    "CLAUDE_CODE_CLIENT_",
];
const AWS: &[&str] = &["AWS_"];
const GOOGLE_CLOUD: &[&str] = &[
    "CLOUD_ML_REGION",
    "VERTEX_REGION_",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_",
    "GCLOUD_PROJECT",
    "CLOUDSDK_",
];
const CLAUDE_CLOUDS: [(&str, &[&str]); 5] = [
    ("CLAUDE_CODE_USE_BEDROCK", AWS),
    ("CLAUDE_CODE_USE_MANTLE", AWS),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", AWS),
    ("CLAUDE_CODE_USE_VERTEX", GOOGLE_CLOUD),
    ("CLAUDE_CODE_USE_FOUNDRY", &["AZURE_"]),
];

pub fn for_claude(environment: &Environment) -> Vec<String> {
    let clouds = CLAUDE_CLOUDS.iter().filter(|(switch, _)| environment.setting(switch).is_some());
    clouds.flat_map(|(_, prefixes)| *prefixes).chain(&CLAUDE).map(ToString::to_string).collect()
}

/// Codex's configuration names the variables of its provider.
pub fn for_codex(environment: &Environment) -> Vec<String> {
    let config = read_codex_config(environment).unwrap_or_default();
    let provider_name = config["model_provider"].as_str().unwrap_or_default();
    let provider = &config["model_providers"][provider_name];
    let header_variables = provider["env_http_headers"].as_object().into_iter().flat_map(|headers| headers.values());
    let named =
        header_variables.chain([&provider["env_key"]]).filter_map(Value::as_str).filter(|name| !name.is_empty());
    let cloud = if provider_name.starts_with("amazon-bedrock") { AWS } else { &[] };
    named.chain(cloud.iter().copied()).chain(["OPENAI_", "CODEX_"]).map(str::to_uppercase).collect()
}

/// Codex itself reports a configuration that cannot be read.
fn read_codex_config(environment: &Environment) -> Option<Value> {
    let home =
        environment.setting("CODEX_HOME").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".codex")))?;
    let text = std::fs::read_to_string(home.join("config.toml")).ok()?;
    Some(value::from_toml(value::parse_toml(&text).ok()?.as_item()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claude_gets_a_clouds_variables_only_when_it_uses_that_cloud() {
        for (switch, _) in CLAUDE_CLOUDS {
            let variables = CLAUDE_CLOUDS.map(|(name, _)| (name.into(), if name == switch { "1" } else { "" }.into()));
            let environment =
                Environment { test_overrides: std::sync::Arc::new(variables.into()), ..Default::default() };
            let prefixes = for_claude(&environment);
            let passed = ["AWS_", "CLOUD_ML_REGION", "AZURE_"].map(|prefix| prefixes.iter().any(|one| one == prefix));
            let expected = match switch {
                "CLAUDE_CODE_USE_VERTEX" => [false, true, false],
                "CLAUDE_CODE_USE_FOUNDRY" => [false, false, true],
                _ => [true, false, false],
            };
            assert_eq!(passed, expected, "{switch}");
        }
    }
}
