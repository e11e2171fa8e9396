"""How costs grow with the hub, the result and the load."""

import json
import sqlite3
import statistics
import threading
import time
from pathlib import Path

from support import ADD, Client, client, make_hub, median_seconds, megabytes, run, timed

SLOW_TOOLS = """tool "spins" { description = "Spin.", timeout = 5, run = function() while true do end end }
tool "backtracks" { description = "Backtrack.", timeout = 5,
  run = function() return ("a"):rep(40):find(("a*"):rep(14) .. "b") end }
tool "waits" { description = "Wait.", run = function(_, ctx) ctx.sleep "500ms" return "woke" end }"""
ORDERS_TOOL = """tool "%s" { description = "List the open orders of the %s store, newest first.",
  params = { since = t.string("A date"):optional(), limit = t.integer("How many"):optional(50) },
  run = function(args)
    local orders = {}
    for n = 1, args.limit do orders[n] = { id = n, sku = "LMP-" .. n, customer = "Customer " .. n, total = n * 3 } end
    return orders
  end }
"""
SUM_ORDERS = (
    "local sum = 0 for n = 1, 5 do for _, o in ipairs(tools['orders_' .. n]()) do sum = sum + o.total end end "
    "return sum"
)


def copies_of_add(count: int) -> list[str]:
    return [ADD.replace('"add"', f'"add{number}"') for number in range(count)]


def median_call_seconds(hub: list[str], tool: str, times: int, **args: object) -> float:
    """Does not include the time that a client takes to parse the response."""
    with client([*hub, "mcp"]) as mcp:

        def call() -> None:
            mcp.send("tools/call", {"name": tool, "arguments": args})
            assert b'"isError":false' in mcp.read_response()[:100]

        return median_seconds(call, times)


def save_to_live_seconds(mcp: Client, folder: Path, new_result: int) -> float:
    time.sleep(0.1)
    (folder / "tools/main.lua").write_text(ADD.replace("args.a + args.b", str(new_result)))
    start = time.perf_counter()
    # Without a pause, the polling would take the cores that the reload needs.
    while mcp.call("add", a=0, b=-1) != str(new_result):
        time.sleep(0.0005)
    return time.perf_counter() - start


def measure_reload(scratch: Path, file_count: int) -> float:
    """Prints the times for a hub of this size. Returns the median time from a save until it is live."""
    folder = scratch / str(file_count)
    hub = make_hub(folder, ADD)
    for number, script in enumerate(copies_of_add(file_count - 1)):
        (folder / f"tools/t{number}.lua").write_text(script)
    startup_seconds = median_seconds(lambda: run(*hub, "tools", "--json"), 9)
    print(f"start and list, {file_count:,} files: {startup_seconds * 1000:.0f} ms")

    with client([*hub, "mcp"]) as mcp:
        saves_ms = [save_to_live_seconds(mcp, folder, number) * 1000 for number in range(30)]
    median_ms = statistics.median(saves_ms)
    print(f"save to live, {file_count:,} files: median {median_ms:.0f} ms, worst {max(saves_ms):.0f} ms")
    return median_ms


def reload(scratch: Path) -> None:
    small = measure_reload(scratch, 100)
    large = measure_reload(scratch, 1000)
    print(f"  1,000 files to 100: {large / small:.2f} times")


def sizes(scratch: Path) -> None:
    hub = make_hub(scratch / "alone", ADD)
    alone = median_call_seconds(hub, "add", 5000, a=2, b=3)
    hub = make_hub(scratch / "among", "\n".join([*copies_of_add(49), ADD]))
    among = median_call_seconds(hub, "add", 5000, a=2, b=3)
    ratio = among / alone
    print(f"a call: {alone * 1e6:.0f} us in a file of its own, {among * 1e6:.0f} us among 50: {ratio:.2f} times")

    # This `add` returns about `a` bytes of text.
    hub = make_hub(scratch / "text", ADD.replace("args.a + args.b", '("lorem ipsum\\n"):rep(args.a // 12)'))
    small = median_call_seconds(hub, "add", 200, a=100_000, b=0)
    large = median_call_seconds(hub, "add", 200, a=1_000_000, b=0)
    print(f"a result: 100 KB in {small * 1e3:.2f} ms, 1 MB in {large * 1e3:.2f} ms: {large / small:.1f} times")


def wait_in_parallel(mcp: Client) -> None:
    mcp.send("tools/call", {"name": "waits"}, 1000)
    for _ in range(1000):
        assert b"woke" in mcp.read_response()


def crowd(scratch: Path) -> None:
    hub = make_hub(scratch, f"{ADD}\n{SLOW_TOOLS}")
    with client([*hub, "mcp"]) as mcp:
        mcp.send("tools/call", {"name": "spins"}, 5)
        mcp.send("tools/call", {"name": "backtracks"}, 5)
        calls_ms = []
        for _ in range(50):
            time.sleep(0.02)
            calls_ms.append(timed(lambda: mcp.add_many(1, in_flight=1)) * 1000)
        for _ in range(10):
            assert b"timed out" in mcp.read_response()
        median_ms = statistics.median(calls_ms)
        print(f"a quick call beside ten runaways: median {median_ms:.1f} ms, worst {max(calls_ms):.0f} ms")

        seconds = timed(lambda: wait_in_parallel(mcp))
        print(f"1,000 calls that wait 0.5 s each: {seconds:.2f} s")


def soak(scratch: Path) -> None:
    hub = make_hub(scratch, ADD)
    finished = threading.Event()

    def save_every_second() -> None:
        while not finished.wait(1):
            (scratch / "tools/main.lua").write_text(f"{ADD} -- {time.time()}")

    threading.Thread(target=save_every_second, daemon=True).start()
    memory = []
    with client([*hub, "mcp"]) as mcp:
        for _ in range(5):
            mcp.add_many(200_000)
            memory.append(f"{megabytes(mcp.server, 'VmRSS'):.0f}")
    finished.set()

    run(*hub, "audit")
    with sqlite3.connect(scratch / ".hubrun/hub.db") as db:
        query = "SELECT count(*), count(DISTINCT source) FROM audit WHERE outcome = 'ok'"
        rows, versions = db.execute(query).fetchone()
    print(f"1,000,000 calls over {versions} versions: {rows:,} audit rows; MB after each fifth: {', '.join(memory)}")


def json_size(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":")))


def code_mode(scratch: Path) -> None:
    script = "".join(ORDERS_TOOL % (f"orders_{number}", f"No. {number}") for number in range(200))
    hub = make_hub(scratch, script, "code_mode = true")
    with client([*hub, "mcp"]) as mcp:
        tools = mcp.request("tools/list", {})["result"]["tools"]
        results = [mcp.call(f"orders_{number}") for number in range(1, 6)]
        search_result = mcp.call("find_tools", query="open orders")
        total = mcp.call("run_lua", code=SUM_ORDERS)
    assert int(total) == sum(order["total"] for result in results for order in json.loads(result))

    order_tools = [tool for tool in tools if tool["name"].startswith("orders_")]
    code_mode_tools = [tool for tool in tools if tool["name"] in ("find_tools", "run_lua")]
    code_mode_bytes = json_size(code_mode_tools) + len(search_result)
    print(f"schemas of 200 tools: {json_size(order_tools):,} bytes; the two and one search: {code_mode_bytes:,}")
    result_bytes = sum(len(result) for result in results)
    print(f"  five results: {result_bytes:,} bytes; the script and its result: {len(SUM_ORDERS + total):,}")


def audit_query_seconds(hub: list[str]) -> float:
    return median_seconds(lambda: run(*hub, "audit", "--caller", "c7", "--outcome", "ok"), 9)


def audit(scratch: Path) -> None:
    hub = make_hub(scratch, ADD)
    empty = audit_query_seconds(hub)
    with sqlite3.connect(scratch / ".hubrun/hub.db") as db:
        db.execute("""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
            INSERT INTO audit (id, time, caller, surface, tool, args, outcome, duration_ms)
            SELECT printf('%020x', i), i, 'c' || (i % 5000), 'api', 't' || (i % 50), '{}', 'ok', 1 FROM n""")
    db.close()
    full = audit_query_seconds(hub)
    print(f"a filtered `hubrun audit`: {empty * 1000:.0f} ms on no rows, {full * 1000:.0f} ms on a million")
