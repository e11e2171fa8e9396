"""A large CSV file, and a large OpenAPI file."""

import os
import statistics
import subprocess
from pathlib import Path

from scale import save_to_live_seconds
from support import ADD, client, make_hub, median_seconds, megabytes, run, timed

GITHUB_SPEC_PACKAGE = "@octokit/openapi@24.0.0"
SUM_ROWS = """tool "sum" { description = "Sum.", timeout = "5m", uses = { read = { "." } }, run = function(_, ctx)
  local sum, offset = 0, 0
  repeat
    local rows = ctx.files.rows("bank.csv", { offset = offset, limit = 1000 })
    for _, row in ipairs(rows) do sum = sum + tonumber(row.cents) end
    offset = offset + #rows
  until #rows == 0
  return sum
end }"""


def measure_rows(scratch: Path, count: int) -> tuple[float, float]:
    folder = scratch / str(count)
    hub = make_hub(folder, SUM_ROWS)
    lines = (f'2027-01-13,"Customer {number}, Ltd",Order SO-{number},2\n' for number in range(count))
    (folder / "bank.csv").write_text("date,payer,reference,cents\n" + "".join(lines))
    with client([*hub, "mcp"]) as mcp:
        answers = []
        seconds = timed(lambda: answers.append(mcp.call("sum")))
        assert answers == [str(2 * count)], answers
        peak = megabytes(mcp.server)
    print(f"{count:,} rows in pages of 1,000: {seconds:.2f} s, {peak:.1f} MB at the peak")
    return seconds, peak


def rows(scratch: Path) -> None:
    small_seconds, small_peak = measure_rows(scratch, 100_000)
    large_seconds, large_peak = measure_rows(scratch, 1_000_000)
    print(
        f"  ten times the rows: {large_seconds / small_seconds:.1f} times as long, {large_peak / small_peak:.2f} times the memory"
    )


def openapi(scratch: Path) -> None:
    # The package is large, so it is not among the peers that every benchmark installs.
    packages = Path(os.environ["PEERS"]) / "github"
    subprocess.run(["npm", "install", "--silent", "--prefix", packages, GITHUB_SPEC_PACKAGE], check=True)
    spec = packages / "node_modules/@octokit/openapi/generated/api.github.com.json"
    declaration = f'openapi "github" {{ spec = "{spec}", url = "http://127.0.0.1:1", %s }}'
    few = declaration % 'tools = { "repos/get", "issues/create", "pulls/list" }'
    for number, (label, connector) in enumerate([("no spec", ""), ("3 operations", few), ("all", declaration % "")]):
        folder = scratch / str(number)
        hub = make_hub(folder, ADD)
        (folder / "tools/api.lua").write_text(connector or "-- None.")
        count = run(*hub, "tools", "--json").count('"mcp__github__')
        startup = median_seconds(lambda hub=hub: run(*hub, "tools", "--json"), 9)
        with client([*hub, "mcp"]) as mcp:
            mcp.request("tools/list", {})
            save = statistics.median(save_to_live_seconds(mcp, folder, result) for result in range(30))
        print(f"{label} ({count} tools): start and list {startup * 1000:.0f} ms, save to live {save * 1000:.0f} ms")
