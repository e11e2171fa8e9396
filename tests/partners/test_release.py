"""`hubrun flow release` beside git-cliff, and its edits as Cargo, npm and uv read them."""

import json
import random
import subprocess

import pytest
from conftest import HUBRUN

# By default git-cliff skips some commits, and makes 1.0.0 of a breaking change below it.
CLIFF = "[bump]\nbreaking_always_bump_major = false\n[git]\nfilter_unconventional = false\ncommit_parsers = []\n"
MESSAGES = {
    "fix: the count": 8,
    "fix(cart): the sum\n\nIt was off by one.\n\nRefs: #12": 4,
    "docs: mention BREAKING CHANGE: footers": 2,
    "chore(deps): update": 4,
    "perf: quicker": 2,
    "Tidy up": 4,
    "feature flags are gone": 1,
    "feat: lamps": 3,
    "feat(cart): sums (#31)": 2,
    "fix!: drop v1": 0.5,
    "refactor(api)!: rename": 0.5,
    "feat: a\n\nBREAKING CHANGE: no b": 0.5,
    "chore: c\n\nWhy.\n\nReviewed-by: A\nBREAKING-CHANGE: no d": 0.5,
}


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.run("git", "init", "--initial-branch=main")

    def run(self, *command):
        ran = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout.strip()

    def write(self, files):
        for path, content in files.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_text(
                content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
            )

    def commit(self, message):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--allow-empty", "--message", message)

    def release(self, *args):
        command = [HUBRUN, "--json", "flow", "release", *args]
        started = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert started.returncode == 4, started.stderr
        self.run(HUBRUN, "approve", json.loads(started.stdout)["approval"])
        return self.run("git", "describe")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text("[user]\nname = T\nemail = t@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return Repository(tmp_path / "repository")


@pytest.mark.parametrize("seed", range(12))
def test_the_version_is_git_cliffs(repository, tmp_path, seed):
    chance = random.Random(seed)
    (tmp_path / "cliff.toml").write_text(CLIFF)
    repository.commit("first")
    style = chance.choice(["v", "", "lamp-v"])
    repository.run("git", "tag", f"{style}{chance.choice([0, 1, 9])}.{chance.choice([1, 9])}.{chance.choice([0, 9])}")

    def commit_some():
        for message in chance.choices(list(MESSAGES), list(MESSAGES.values()), k=chance.randint(1, 3)):
            repository.commit(message)

    for number in range(5):
        commit_some()
        if chance.random() < 0.4:
            repository.run("git", "switch", "--create", f"topic-{number}")
            commit_some()
            repository.run("git", "switch", "main")
            repository.run("git", "merge", "--no-ff", "--no-edit", f"topic-{number}")
        expected = repository.run("git-cliff", "--config", str(tmp_path / "cliff.toml"), "--bumped-version")
        assert repository.release() == expected, repository.run("git", "log", "--format=%d %B")


def crate(name, version, dependencies=""):
    manifest = f'[package]\nname = "{name}"\nedition = "2021"\n{version}\n[dependencies]\n{dependencies}\n'
    return {f"{name}/Cargo.toml": manifest, f"{name}/src/lib.rs": ""}


def project(name, more=""):
    return f'[project]\nname = "{name}"\nversion = "0.13.5"\nrequires-python = ">=3.9"\n{more}'


WORKSPACES = {
    "cargo": (
        {
            "Cargo.toml": '[workspace]\nmembers = ["a", "b", "c"]\nresolver = "2"\npackage.version = "0.13.5"\n',
            **crate("a", "version.workspace = true", 'b = { path = "../b", version = "0.13" }'),
            **crate("b", 'version = "0.13.5"'),
            **crate("c", 'version = "3.0.0"', 'other = { package = "a", path = "../a", version = "=0.13.5" }'),
        },
        ["cargo", "update", "--workspace", "--offline"],
    ),
    "npm": (
        {
            ".gitignore": "node_modules\n",
            "package.json": {"name": "root", "version": "0.13.5", "workspaces": ["p/*"]},
            "p/a/package.json": {"name": "@shop/a", "version": "0.13.5", "dependencies": {"b": "^0.13.5"}},
            "p/b/package.json": {"name": "b", "version": "0.13.5"},
        },
        ["npm", "install", "--package-lock-only", "--offline", "--no-audit"],
    ),
    "uv": (
        {
            "pyproject.toml": project("a", 'dependencies = ["b==0.13.5"]\n')
            + '[tool.uv]\nworkspace.members = ["b"]\nsources.b.workspace = true\n',
            "b/pyproject.toml": project("b"),
        },
        ["uv", "lock", "--offline"],
    ),
}


@pytest.mark.parametrize("kind", WORKSPACES)
def test_the_lock_file_is_as_its_own_tool_writes_it(repository, kind):
    files, lock = WORKSPACES[kind]
    repository.write(files)
    repository.run(*lock)
    repository.commit("first")
    repository.run("git", "tag", "v0.13.5")
    repository.commit("feat: lamps")
    for args, tag in [(["pre=rc"], "v0.14.0-rc.1"), ([], "v0.14.0")]:
        assert repository.release(*args) == tag
        repository.run(*lock)
        assert repository.run("git", "diff") == ""
    assert not any("0.13.5" in (repository.folder / path).read_text() for path in files)
