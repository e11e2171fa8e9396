"""How costs grow with the hub, the result and the load."""

import json
import sqlite3
import statistics
import threading
import time
from pathlib import Path

from support import ADD, client, make_hub, megabytes, run, timed

RUNAWAYS = """tool "spins" { description = "Spin.", timeout = 5, run = function() while true do end end }
tool "backtracks" { description = "Backtrack.", timeout = 5,
  run = function() return ("a"):rep(40):find(("a*"):rep(14) .. "b") end }
tool "waits" { description = "Wait.", run = function(_, ctx) ctx.sleep "500ms" return "woke" end }"""
ORDERS = """tool "%s" { description = "List the open orders of the %s store, newest first.",
  params = { since = t.string("A date"):optional(), limit = t.integer("How many"):optional(50) },
  run = function(args)
    local orders = {}
    for n = 1, args.limit do orders[n] = { id = n, sku = "LMP-" .. n, customer = "Customer " .. n, total = n * 3 } end
    return orders
  end }
"""


def adders(count: int) -> list[str]:
    return [ADD.replace('"add"', f'"add{number}"') for number in range(count)]


def median_call(command: list[str], tool: str, times: int, **args: object) -> float:
    """The client's own reading of the answer is left out."""
    with client(command) as mcp:

        def call() -> None:
            mcp.send("tools/call", {"name": tool, "arguments": args})
            assert b'"isError":false' in mcp.answer()[:100]

        return statistics.median(timed(call) for _ in range(times))


def reload(scratch: Path) -> None:
    medians = []
    for count in (100, 1000):
        folder = scratch / str(count)
        hub = make_hub(folder, ADD)
        for number, script in enumerate(adders(count - 1)):
            (folder / f"tools/t{number}.lua").write_text(script)
        start = statistics.median(timed(lambda hub=hub: run(*hub, "tools", "--json")) for _ in range(9))
        print(f"start and list, {count:,} files: {start * 1000:.0f} ms")
        with client([*hub, "mcp"]) as mcp:

            def save(mark: int, folder: Path = folder) -> float:
                time.sleep(0.1)
                (folder / "tools/main.lua").write_text(ADD.replace("args.a + args.b", str(mark)))
                began = time.perf_counter()
                # With no pause, the asking would take the cores that the reload needs.
                while mcp.call("add", a=0, b=-1) != str(mark):
                    time.sleep(0.0005)
                return time.perf_counter() - began

            saves = [save(mark) * 1000 for mark in range(30)]
        print(f"save to live, {count:,} files: median {statistics.median(saves):.0f} ms, worst {max(saves):.0f} ms")
        medians.append(statistics.median(saves))
    print(f"  1,000 files to 100: {medians[1] / medians[0]:.2f} times")


def sizes(scratch: Path) -> None:
    alone, among = (
        median_call([*make_hub(scratch / str(others), "\n".join([*adders(others), ADD])), "mcp"], "add", 5000, a=2, b=3)
        for others in (0, 49)
    )
    print(
        f"a call: {alone * 1e6:.0f} us in a file of its own, {among * 1e6:.0f} us among 50: {among / alone:.2f} times"
    )
    hub = make_hub(scratch / "text", ADD.replace("args.a + args.b", '("lorem ipsum\\n"):rep(args.a // 12)'))
    small, large = (median_call([*hub, "mcp"], "add", 200, a=size, b=0) for size in (100_000, 1_000_000))
    print(f"a result: 100 KB in {small * 1e3:.2f} ms, 1 MB in {large * 1e3:.2f} ms: {large / small:.1f} times")


def crowd(scratch: Path) -> None:
    with client([*make_hub(scratch, f"{ADD}\n{RUNAWAYS}"), "mcp"]) as mcp:

        def wait_together() -> None:
            mcp.send("tools/call", {"name": "waits"}, 1000)
            assert all(b"woke" in mcp.answer() for _ in range(1000))

        for name in ("spins", "backtracks"):
            mcp.send("tools/call", {"name": name}, 5)
        quick = [time.sleep(0.02) or timed(lambda: mcp.add_many(1, 1)) * 1000 for _ in range(50)]
        assert all(b"timed out" in mcp.answer() for _ in range(10))
        print(f"a quick call beside ten runaways: median {statistics.median(quick):.1f} ms, worst {max(quick):.0f} ms")
        print(f"1,000 calls that wait 0.5 s each: {timed(wait_together):.2f} s")


def soak(scratch: Path) -> None:
    hub, over, memory = make_hub(scratch, ADD), threading.Event(), []

    def keep_saving() -> None:
        while not over.wait(1):
            (scratch / "tools/main.lua").write_text(f"{ADD} -- {time.time()}")

    threading.Thread(target=keep_saving, daemon=True).start()
    with client([*hub, "mcp"]) as mcp:
        for _ in range(5):
            mcp.add_many(200_000)
            memory.append(f"{megabytes(mcp.server, 'VmRSS'):.0f}")
    over.set()
    run(*hub, "audit")
    with sqlite3.connect(scratch / ".hubrun/hub.db") as db:
        rows, versions = db.execute(
            "SELECT count(*), count(DISTINCT source) FROM audit WHERE outcome = 'ok'"
        ).fetchone()
    print(f"1,000,000 calls over {versions} versions: {rows:,} audit rows; MB after each fifth: {', '.join(memory)}")


def code_mode(scratch: Path) -> None:
    tools = "".join(ORDERS % (f"orders_{number}", f"No. {number}") for number in range(200))
    code = "local sum = 0 for n = 1, 5 do for _, o in ipairs(tools['orders_' .. n]()) do sum = sum + o.total end end return sum"
    with client([*make_hub(scratch, tools, "code_mode = true"), "mcp"]) as mcp:
        listed = mcp.request("tools/list", {})["result"]["tools"]
        own = [tool for tool in listed if tool["name"].startswith("orders_")]
        two = [tool for tool in listed if tool["name"] in ("find_tools", "run_lua")]
        results = [mcp.call(f"orders_{number}") for number in range(1, 6)]
        found, total = mcp.call("find_tools", query="open orders"), mcp.call("run_lua", code=code)
    assert int(total) == sum(order["total"] for result in results for order in json.loads(result))
    all_schemas, two_schemas = (len(json.dumps(tools, separators=(",", ":"))) for tools in (own, two))
    print(f"schemas of 200 tools: {all_schemas:,} bytes; the two and one search: {two_schemas + len(found):,}")
    print(f"  five results: {sum(map(len, results)):,} bytes; the script and its result: {len(code + total):,}")


def audit(scratch: Path) -> None:
    hub = make_hub(scratch, ADD)

    def query() -> float:
        return statistics.median(
            timed(lambda: run(*hub, "audit", "--caller", "c7", "--outcome", "ok")) for _ in range(9)
        )

    empty = query()
    with sqlite3.connect(scratch / ".hubrun/hub.db") as db:
        db.execute("""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
            INSERT INTO audit (id, time, caller, surface, tool, args, outcome, duration_ms)
            SELECT printf('%020x', i), i, 'c' || (i % 5000), 'api', 't' || (i % 50), '{}', 'ok', 1 FROM n""")
    db.close()
    print(f"a filtered `hubrun audit`: {empty * 1000:.0f} ms on no rows, {query() * 1000:.0f} ms on a million")
