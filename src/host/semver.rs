//! `semver`: parsing, comparing and matching semantic versions.

use semver::{Version, VersionReq};

use super::Table;
use crate::error::{Context, Result};
use crate::value::{Value, json};

pub fn register(table: &mut Table) {
    table.class(
        "Semver",
        &[
            ("major: integer", "The first number."),
            ("minor: integer", "The second."),
            ("patch: integer", "The third."),
            ("pre?: string", "What follows `-`, such as `rc.1`."),
            ("build?: string", "What follows `+`."),
        ],
    );
    table.pure(
        "semver.parse(text: string): Semver?",
        "The parts of a semantic version such as `1.4.0-rc.1`. Null for any other text.",
        |(text,): (String,)| Ok(Version::parse(&text).ok().map(version_to_table)),
    );
    table.pure(
        "semver.compare(a: string, b: string): integer",
        "-1 if `a` is the lower version, 1 if it is the higher, and 0 if they differ at most in their build.",
        |(a, b): (String, String)| Ok(parse_version(&a)?.cmp_precedence(&parse_version(&b)?) as i8),
    );
    table.pure(
        "semver.matches(version: string, requirement: string): boolean",
        "Whether a version meets a requirement as Cargo writes one, such as `^1.2` or `>=1, <3`.",
        |(version, requirement): (String, String)| {
            let parsed = VersionReq::parse(&requirement).context(|| format!("{requirement:?} is not a requirement"))?;
            Ok(parsed.matches(&parse_version(&version)?))
        },
    );
}

fn parse_version(text: &str) -> Result<Version> {
    Version::parse(text).context(|| format!("{text:?} is not a semantic version"))
}

fn version_to_table(Version { major, minor, patch, pre, build }: Version) -> Value {
    let pre = (!pre.is_empty()).then(|| pre.to_string());
    let build = (!build.is_empty()).then(|| build.to_string());
    json!({ "major": major, "minor": minor, "patch": patch, "pre": pre, "build": build })
}
