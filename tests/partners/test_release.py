"""`hubrun flow release`: its versions compared with git-cliff's, and its lock files with Cargo's, npm's and uv's."""

import json
import random
import subprocess

import pytest
from conftest import HUBRUN

# By default git-cliff skips some commits, and bumps 0.x to 1.0.0 for a breaking change.
CLIFF_CONFIG = """[bump]
breaking_always_bump_major = false
[git]
filter_unconventional = false
commit_parsers = []
"""
MESSAGE_WEIGHTS = {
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
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def write(self, files):
        for path, content in files.items():
            file = self.folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
            file.write_text(text)

    def commit(self, message):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--allow-empty", "--message", message)

    def release(self, *args):
        """Starts and approves a release. Returns the new tag."""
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


def add_random_commits(repository, rng):
    count = rng.randint(1, 3)
    for message in rng.choices(list(MESSAGE_WEIGHTS), list(MESSAGE_WEIGHTS.values()), k=count):
        repository.commit(message)


@pytest.mark.parametrize("seed", range(12))
def test_the_next_version_matches_git_cliff(repository, tmp_path, seed):
    rng = random.Random(seed)
    (tmp_path / "cliff.toml").write_text(CLIFF_CONFIG)
    repository.commit("first")
    prefix = rng.choice(["v", "", "lamp-v"])
    major = rng.choice([0, 1, 9])
    minor = rng.choice([1, 9])
    patch = rng.choice([0, 9])
    repository.run("git", "tag", f"{prefix}{major}.{minor}.{patch}")

    for number in range(5):
        add_random_commits(repository, rng)
        if rng.random() < 0.4:
            repository.run("git", "switch", "--create", f"topic-{number}")
            add_random_commits(repository, rng)
            repository.run("git", "switch", "main")
            repository.run("git", "merge", "--no-ff", "--no-edit", f"topic-{number}")
        expected = repository.run("git-cliff", "--config", str(tmp_path / "cliff.toml"), "--bumped-version")
        assert repository.release() == expected, repository.run("git", "log", "--format=%d %B")


def crate(name, version, dependencies=""):
    manifest = f'[package]\nname = "{name}"\nedition = "2021"\n{version}\n[dependencies]\n{dependencies}\n'
    return {f"{name}/Cargo.toml": manifest, f"{name}/src/lib.rs": ""}


def pyproject(name, extra_lines=""):
    return f'[project]\nname = "{name}"\nversion = "0.13.5"\nrequires-python = ">=3.9"\n{extra_lines}'


# The files of each kind of workspace, and the command that writes its lock file.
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
            "pyproject.toml": pyproject("a", 'dependencies = ["b==0.13.5"]\n')
            + '[tool.uv]\nworkspace.members = ["b"]\nsources.b.workspace = true\n',
            "b/pyproject.toml": pyproject("b"),
        },
        ["uv", "lock", "--offline"],
    ),
}


@pytest.mark.parametrize("kind", WORKSPACES)
def test_the_package_manager_leaves_the_released_lock_file_unchanged(repository, kind):
    files, lock_command = WORKSPACES[kind]
    repository.write(files)
    repository.run(*lock_command)
    repository.commit("first")
    repository.run("git", "tag", "v0.13.5")
    repository.commit("feat: lamps")
    for args, tag in [(["pre=rc"], "v0.14.0-rc.1"), ([], "v0.14.0")]:
        assert repository.release(*args) == tag
        repository.run(*lock_command)
        assert repository.run("git", "diff") == ""
    for path in files:
        assert "0.13.5" not in (repository.folder / path).read_text(), path
