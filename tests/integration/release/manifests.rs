//! Every place that says the version. In a file, `«1.2.3→1.3.0»` is the text before and after the release.

use super::*;

/// The files before the release (side 0) or after it (side 1). A bare `«»` is 1.2.3, then 2.0.0.
fn side(files: &[(&str, &str)], side: usize) -> Vec<(String, String)> {
    let marks = regex::Regex::new("(?s)«(.*?)→(.*?)»").unwrap();
    let resolve = |text: &str| marks.replace_all(&text.replace("«»", "«1.2.3→2.0.0»"), ["$1", "$2"][side]).into_owned();
    files.iter().map(|(path, text)| (path.to_string(), resolve(text))).collect()
}

/// A breaking change has touched the first file's folder since the tags.
fn project_with(tags: &str, files: &[(&str, &str)]) -> Project {
    let before = side(files, 0);
    let project = Project::new(tags, &before.iter().map(|(path, text)| (&**path, &**text)).collect::<Vec<_>>());
    project.write(&format!("{}.new", files[0].0), "");
    project.commit("feat!: lamps");
    project
}

#[track_caller]
fn releases(tags: &str, args: &str, files: &[(&str, &str)]) -> CommandOutput {
    let project = project_with(tags, files);
    let ran = project.confirm(args).assert_exit_code(0);
    for (path, expected) in side(files, 1) {
        assert_eq!(project.read(&path), expected, "{path}");
    }
    assert_eq!(project.sh("git status --porcelain"), "");
    ran
}

#[test]
fn a_cargo_workspace() {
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
    let files = [
        ("Cargo.toml", root),
        ("Cargo.lock", lock),
        ("crates/cli/Cargo.toml", cli),
        ("crates/core/Cargo.toml", "[package]\nname = 'lamp-core'\nversion.workspace = true\n"),
        ("crates/core/src/lib.rs", "#![doc(html_root_url = \"https://docs.rs/lamp-core/«»\")]\n"),
        ("crates/wire/Cargo.toml", "[package]\nname = 'lamp-wire'\nversion = '0.3.0'\n"),
        (
            "crates/demo/Cargo.toml",
            "[package]\nname = 'demo'\nversion = '1.2.3'\n[dependencies]\nlamp = { path = '../cli', version = '«»' }\n",
        ),
        (
            "crates/demo/Cargo.lock",
            "[[package]]\nname = 'demo'\nversion = '1.2.3'\n[[package]]\nname = 'lamp'\nversion = '«»'\n",
        ),
        ("tests/broken/Cargo.toml", "[package"),
    ];
    releases("v1.2.3", "", &files)
        .assert_stderr_contains("these keep versions of their own; package= releases one: lamp-wire 0.3.0");
}

#[test]
fn a_byte_order_mark_line_endings_and_layout_stay() {
    let files = [
        ("Cargo.toml", "\u{feff}[dependencies.x]\r\nversion = \"1.2.3\"\r\n[package]\r\nversion   = \"«»\" # ours"),
        ("package.json", "\u{feff}{\r\n\t\"config\": { \"version\": \"1.2.3\" },\r\n\t\"version\" : \"«»\"\r\n}"),
        ("pyproject.toml", "[project]\r\nname = 'a'\r\nversion = '«»'\r\n"),
        ("a/__init__.py", "\u{feff}__version__ = '«»'\r\nVERSION = '1.2.3'\r\n"),
    ];
    releases("v1.2.3", "", &files);
}

#[test]
fn an_npm_workspace() {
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
    releases("v1.2.3", "", &files)
        .assert_stderr_contains("these still say 1.2.3; files= sets the version in them: test/fixture/package.json");
}

#[test]
fn a_range_that_pnpm_has_locked_is_never_left_stale() {
    let files = |range| {
        [
            ("pnpm-workspace.yaml", "packages:\n  - 'p/*'\n"),
            ("pnpm-lock.yaml", ""),
            ("p/a/package.json", r#"{ "name": "a", "version": "«»" }"#),
            ("p/b/package.json", range),
        ]
    };
    releases("v1.2.3", "", &files(r#"{ "version": "«»", "dependencies": { "a": "workspace:^" } }"#));
    let pinned = project_with("v1.2.3", &files(r#"{ "dependencies": { "a": "workspace:^1.2.3" } }"#));
    pinned.refuses("", "pnpm-lock.yaml would have to change", "workspace:^");
}

#[test]
fn a_uv_workspace_with_pythons_own_spelling() {
    let version = "«1.2.3→2.0.0rc1»";
    let root = format!(
        "[project]\nname = 'lamp'\nversion = '{version}'\ndependencies = ['Lamp.Core[x] == {version}; os_name == \"posix\"', 'other==1.2.3', 'lamp-core«>=1.0, <2→>=2.0.0rc1»', 'lamp-core>=1']\n\
         [tool.uv.workspace]\nmembers = ['core']\n"
    );
    let lock = format!(
        "[[package]]\nversion = '{version}'\nsource = {{ editable = '.' }}\n\
         [[package]]\nversion = '{version}'\nsource = {{ virtual = 'core' }}\n\
         [[package]]\nversion = '1.2.3'\nsource = {{ registry = 'r' }}\n"
    );
    let core = format!("[tool.poetry]\nname = 'lamp-core'\nversion = '{version}'\n");
    releases("v1.2.3", "pre=rc", &[("pyproject.toml", &root), ("uv.lock", &lock), ("core/pyproject.toml", &core)]);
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
        releases("v1.2.3", "", &[("pyproject.toml", &manifest), (path, content)]);
    }
}

#[test]
fn a_development_version_ends_in_its_final_version() {
    releases("1.2.3", "", &[("pyproject.toml", "[project]\nname = 'a'\nversion = '«2.0.0.dev→2.0.0»'\n")]);
}

#[test]
fn a_go_module_is_only_tagged_and_a_wrong_path_is_pointed_out() {
    releases("v1.2.3", "", &[("go.mod", "module a.example/lamp\n")])
        .assert_stderr_contains("files: none")
        .assert_stderr_contains("ends in /v2");
}

#[test]
fn files_names_more_places() {
    let files = [("README", "lamp «», not 11.2.3"), ("k8s/a.yaml", "image: lamp:v«»"), ("other", "1.2.3")];
    releases("v1.2.3", "files=./README,k8s/*.yaml", &files)
        .assert_stderr_contains("files= sets the version in them: other");
}

#[test]
fn a_changelog_is_found_in_any_case_and_through_a_link() {
    let project = Project::new("v1.2.3", &[("lamp/log.md", "## 1.2.3\n")]);
    project.sh("ln -s lamp/log.md ChangeLog.md");
    project.commit("fix: a");
    project.release("");
    assert_eq!(project.read("lamp/log.md"), "## 1.2.4\n\n### Fixes\n\n- a\n\n## 1.2.3\n");
}

const MEMBERS: [(&str, &str); 4] = [
    ("p/core/package.json", r#"{ "name": "@shop/core", "version": "«»" }"#),
    ("p/core/CHANGELOG.md", "«→## 2.0.0\n\n### Breaking changes\n\n- lamps\n\n»## 1.2.3\n"),
    ("p/cli/package.json", r#"{ "name": "cli", "version": "1.2.3", "dependencies": { "@shop/core": "~«»" } }"#),
    ("package.json", r#"{ "name": "core", "private": true, "workspaces": ["p/*"] }"#),
];

#[test]
fn package_releases_one_member_with_its_own_tag_and_changelog() {
    for name in ["@shop/core", "core", "p/core/"] {
        let ran = releases("@shop/core@1.2.3 cli@1.2.3", &format!("package={name}"), &MEMBERS);
        assert_eq!(ran.json()["tagged"], "@shop/core@2.0.0");
    }
}

#[test]
fn only_the_commits_that_touch_a_member_count_for_it() {
    let project = project_with("core-v1.2.3 cli-v1.2.3", &MEMBERS);
    project.refuses("", "each package here has its own tags", "as in package=");
    project.refuses("package=cli", "nothing to release: no commit to p/cli/ since cli-v1.2.3", "commit a change");
    project.write("p/cli/a", "");
    project.commit("fix: the count");
    assert_eq!(project.release("package=cli"), "cli-v1.2.4");
}

#[test]
fn a_members_first_tag_follows_the_repositorys_last() {
    let project = project_with("v1.2.3", &MEMBERS);
    let plan = project.plan("package=core");
    assert_eq!(
        (&plan["version"], &plan["notes"]),
        (&json!("@shop/core@2.0.0"), &json!("### Breaking changes\n\n- lamps"))
    );
}

#[test]
fn a_member_that_shares_its_version_is_not_released_alone() {
    let files = [
        ("a/Cargo.toml", "[package]\nname = 'a'\nversion.workspace = true\n"),
        ("b/Cargo.toml", "[package]\nname = 'b'\nversion.workspace = true\n"),
        ("Cargo.toml", "[workspace]\nmembers = ['a', 'b']\npackage.version = '1.2.3'\n"),
    ];
    project_with("v1.2.3", &files).refuses("package=a", "a shares its version with b", "without package=");
}

#[test]
fn a_members_first_final_version_lists_only_what_followed_the_repositorys_last() {
    let project = project_with("v1.2.3", &MEMBERS);
    project.release("package=core pre=rc");
    assert_eq!(project.plan("package=core")["notes"], "### Breaking changes\n\n- lamps");
}

#[test]
fn a_lock_file_that_links_to_a_package_follows_it() {
    let files = [
        ("y/package.json", r#"{ "name": "y", "version": "«»" }"#),
        ("package-lock.json", r#"{ "version": "1.2.3", "packages": { "y": { "version": "«»" } } }"#),
    ];
    releases("y@1.2.3", "package=y", &files);
}
