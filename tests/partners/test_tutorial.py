"""Follows docs/tutorial.md: saves each file, runs each command, and compares what it prints."""

import os
import re
import subprocess
from pathlib import Path

import models
from conftest import HUBRUN, PROJECT

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
ID = re.compile(r"\b[0-9a-f]{12}\b")
VARYING = re.compile(rf"{ID.pattern}|\d{{4}}-\S+Z| *[\d.]+ m?s\b")


def test_the_tutorial_prints_what_it_shows(tmp_path):
    model = models.start(call=("order_total", '{"order": "A1"}'), answer="The customer paid ")
    environment = {
        "PATH": f"{Path(HUBRUN).parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "made-up-key",
        # The fake model calls a listed tool, and does not search for one.
        "ENABLE_TOOL_SEARCH": "false",
    }
    shop = tmp_path / "shop"
    real_ids = {}
    commands_run = 0

    for language, block in BLOCK.findall((PROJECT / "docs/tutorial.md").read_text()):
        if language == "lua":
            # The comment that names the file is saved too, as it is when a reader pastes the block.
            file = shop / block.splitlines()[0].removeprefix("-- ")
            file.parent.mkdir(exist_ok=True)
            file.write_text(block)
            continue
        for exchange in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, shown = exchange.split("\n", 1)
            printed = subprocess.run(
                ID.sub(lambda found: real_ids[found[0]], command),
                shell=True,
                cwd=shop,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=120,
                check=False,
            ).stdout
            assert VARYING.sub("*", printed) == VARYING.sub("*", shown), command
            real_ids.update(zip(ID.findall(shown), ID.findall(printed), strict=True))
            commands_run += 1

    model.shutdown()
    assert commands_run == 16
