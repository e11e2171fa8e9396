//! The files in which a release sets the version. `before_release` explains the `«»` markers.

use super::*;

#[test]
fn a_cargo_workspace_is_updated_except_for_crates_with_their_own_version() {
    let root = r#"[workspace]
members = ["crates/*"]
exclude = ["crates/demo"]
package.version = '«»' # ours
[workspace.dependencies]
core = { package = "lamp-core", path = "crates/core", version = "=«»" }
other = "1.2.3"
"#;
    let cli = r#"[package]
name = "lamp"
version = "«»"
[target.'cfg(unix)'.build-dependencies.lamp-core]
version = "«1→2.0.0»"
path = "../core"
[dev-dependencies]
lamp-core = { path = "../core", version = ">=1" }
lamp-wire = { path = "../wire", version = "0.3.0" }
"#;
    let lock = r#"[[package]]
name = "lamp"
version = "«»"
dependencies = ["lamp-core «»", "lamp-core 0.9.0"]
[[package]]
name = "lamp-core"
version = "0.9.0"
source = "registry"
[[package]]
name = "lamp-core"
version = "«»"
[[package]]
name = "other"
version = "1.2.3"
source = "registry"
[[package]]
name = "in-a-submodule"
version = "1.2.3"
"#;
    let demo = r"[package]
name = 'demo'
version = '1.2.3'
[dependencies]
lamp = { path = '../cli', version = '«»' }
";
    let demo_lock = r"[[package]]
name = 'demo'
version = '1.2.3'
[[package]]
name = 'lamp'
version = '«»'
";
    let files = [
        ("Cargo.toml", root),
        ("Cargo.lock", lock),
        ("crates/cli/Cargo.toml", cli),
        ("crates/core/Cargo.toml", "[package]\nname = 'lamp-core'\nversion.workspace = true\n"),
        ("crates/core/src/lib.rs", "#![doc(html_root_url = \"https://docs.rs/lamp-core/«»\")]\n"),
        ("crates/wire/Cargo.toml", "[package]\nname = 'lamp-wire'\nversion = '0.3.0'\n"),
        ("crates/demo/Cargo.toml", demo),
        ("crates/demo/Cargo.lock", demo_lock),
        ("tests/broken/Cargo.toml", "[package"),
    ];
    assert_release_updates("v1.2.3", "", &files)
        .assert_stderr_contains("these keep versions of their own; package= releases one: lamp-wire 0.3.0");
}

#[test]
fn byte_order_marks_line_endings_and_layout_are_preserved() {
    let files = [
        ("Cargo.toml", "\u{feff}[dependencies.x]\r\nversion = \"1.2.3\"\r\n[package]\r\nversion   = \"«»\" # ours"),
        ("package.json", "\u{feff}{\r\n\t\"config\": { \"version\": \"1.2.3\" },\r\n\t\"version\" : \"«»\"\r\n}"),
        ("pyproject.toml", "[project]\r\nname = 'a'\r\nversion = '«»'\r\n"),
        ("a/__init__.py", "\u{feff}__version__ = '«»'\r\nVERSION = '1.2.3'\r\n"),
    ];
    assert_release_updates("v1.2.3", "", &files);
}

#[test]
fn an_npm_workspace_is_updated_except_for_packages_outside_it() {
    let lock = r#"{ "version": "«»", "packages": {
  "": { "version": "«»" },
  "node_modules/other": { "version": "1.2.3" },
  "packages/core": { "version": "«»" },
  "packages/cli": { "version": "«»", "dependencies": { "@shop/core": "^«»", "other": "1.2.3" } } } }"#;
    let cli = r#"{ "name": "cli", "version": "«»", "dependencies": { "@shop/core": "^«»", "other": "1.2.3" },
  "devDependencies": { "@shop/core": "*" }, "peerDependencies": { "@shop/core": "^1 || ^2" } }"#;
    let files = [
        ("package.json", r#"{ "private": true, "version": "«»", "workspaces": ["packages/*"] }"#),
        ("package-lock.json", lock),
        ("lerna.json", r#"{ "version": "«»" }"#),
        ("packages/core/package.json", r#"{ "name": "@shop/core", "version": "«»" }"#),
        ("packages/cli/package.json", cli),
        ("test/fixture/package.json", r#"{ "name": "fixture", "version": "1.2.3" }"#),
    ];
    assert_release_updates("v1.2.3", "", &files)
        .assert_stderr_contains("these still say 1.2.3; files= sets the version in them: test/fixture/package.json");
}

/// A pnpm workspace with the package `a`, and a package `b` that has this manifest.
fn pnpm_workspace(manifest_of_b: &str) -> [(&str, &str); 4] {
    [
        ("pnpm-workspace.yaml", "packages:\n  - 'p/*'\n"),
        ("pnpm-lock.yaml", ""),
        ("p/a/package.json", r#"{ "name": "a", "version": "«»" }"#),
        ("p/b/package.json", manifest_of_b),
    ]
}

#[test]
fn a_pnpm_workspace_range_without_a_version_is_left_alone() {
    let files = pnpm_workspace(r#"{ "version": "«»", "dependencies": { "a": "workspace:^" } }"#);
    assert_release_updates("v1.2.3", "", &files);
}

#[test]
fn a_pnpm_workspace_range_that_would_make_the_lock_file_stale_is_refused() {
    let files = pnpm_workspace(r#"{ "dependencies": { "a": "workspace:^1.2.3" } }"#);
    let repo = Repo::with_breaking_change("v1.2.3", &files);
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": p/b/package.json needs a "workspace:^1.2.3", and pnpm-lock.yaml would have to change with it
      help: write that range as "workspace:^", which never has to change, then install and commit
    "#);
}

#[test]
fn a_uv_workspace_gets_pythons_spelling_of_a_pre_release() {
    let root = r#"[project]
name = 'lamp'
version = '«1.2.3→2.0.0rc1»'
dependencies = ['Lamp.Core[x] == «1.2.3→2.0.0rc1»; os_name == "posix"', 'other==1.2.3', 'lamp-core«>=1.0, <2→>=2.0.0rc1»', 'lamp-core>=1']
[tool.uv.workspace]
members = ['core']
"#;
    let lock = r"[[package]]
version = '«1.2.3→2.0.0rc1»'
source = { editable = '.' }
[[package]]
version = '«1.2.3→2.0.0rc1»'
source = { virtual = 'core' }
[[package]]
version = '1.2.3'
source = { registry = 'r' }
";
    let core = r"[tool.poetry]
name = 'lamp-core'
version = '«1.2.3→2.0.0rc1»'
";
    let files = [("pyproject.toml", root), ("uv.lock", lock), ("core/pyproject.toml", core)];
    assert_release_updates("v1.2.3", "pre=rc", &files);
}

#[test]
fn a_dynamic_version_is_set_where_each_build_backend_reads_it() {
    for (settings, path, content) in [
        ("[tool.hatch.version]\npath = 'v.py'", "v.py", "__version__: str = \"«»\"\n"),
        ("[tool.pdm]\nversion = { source = 'file', path = 'v.py' }", "v.py", "__version__ = version = '«»'\n"),
        ("[tool.setuptools.dynamic]\nversion = { attr = 'a.b.NUMBER' }", "src/a/b.py", "NUMBER = '«»'\n"),
        ("[tool.setuptools.dynamic]\nversion = { file = ['VERSION'] }", "VERSION", "«»\n"),
        ("[build-system]\nrequires = ['flit_core']", "my_lamp/__init__.py", "'Lamps.'\n__version__ = '«»'\n"),
        ("[build-system]\nrequires = ['hatch-vcs']", "my_lamp/__init__.py", "__version__ = '0.0.1'\n"),
    ] {
        let manifest = format!("[project]\nname = 'My-Lamp'\ndynamic = ['version']\n{settings}\n");
        assert_release_updates("v1.2.3", "", &[("pyproject.toml", &manifest), (path, content)]);
    }
}

#[test]
fn a_development_version_is_replaced_by_the_final_version() {
    assert_release_updates(
        "1.2.3",
        "",
        &[("pyproject.toml", "[project]\nname = 'a'\nversion = '«2.0.0.dev→2.0.0»'\n")],
    );
}

#[test]
fn a_go_module_is_only_tagged_with_a_warning_about_its_major_version_path() {
    assert_release_updates("v1.2.3", "", &[("go.mod", "module a.example/lamp\n")])
        .assert_stderr_contains("files: none")
        .assert_stderr_contains("ends in /v2");
}

#[test]
fn the_files_argument_sets_the_version_in_more_files() {
    let files = [("README", "lamp «», not 11.2.3"), ("k8s/a.yaml", "image: lamp:v«»"), ("other", "1.2.3")];
    assert_release_updates("v1.2.3", "files=./README,k8s/*.yaml", &files)
        .assert_stderr_contains("files= sets the version in them: other");
}

#[test]
fn a_changelog_is_found_in_any_letter_case_and_through_a_symbolic_link() {
    let repo = Repo::new("v1.2.3", &[("lamp/log.md", "## 1.2.3\n")]);
    repo.sh("ln -s lamp/log.md ChangeLog.md");
    repo.commit("fix: a");
    repo.release("");
    assert_eq!(repo.read("lamp/log.md"), "## 1.2.4\n\n### Fixes\n\n- a\n\n## 1.2.3\n");
}
