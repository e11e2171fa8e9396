"""The measurements of docs/performance.md. `benches/run` starts this."""

import sys
import tempfile
from pathlib import Path

from calls import calls, python, traces
from console import console
from flows import steps, waiting
from on_postgres import postgres_calls, postgres_decision, postgres_idle, postgres_steps
from relay import gateway, relay
from scale import audit, code_mode, crowd, reload, sizes, soak
from systems import openapi, rows

from browser import browser

BENCHMARKS = {
    "calls": calls,
    "traces": traces,
    "python": python,
    "relay": relay,
    "gateway": gateway,
    "steps": steps,
    "waiting": waiting,
    "postgres_steps": postgres_steps,
    "postgres_calls": postgres_calls,
    "postgres_decision": postgres_decision,
    "postgres_idle": postgres_idle,
    "reload": reload,
    "sizes": sizes,
    "crowd": crowd,
    "soak": soak,
    "code_mode": code_mode,
    "audit": audit,
    "console": console,
    "rows": rows,
    "openapi": openapi,
    "browser": browser,
}

requested = sys.argv[1:]
unknown = set(requested) - set(BENCHMARKS)
if unknown:
    sys.exit(f"there is no {', '.join(unknown)}; there are: {', '.join(BENCHMARKS)}")
for name in requested or BENCHMARKS:
    with tempfile.TemporaryDirectory() as scratch:
        BENCHMARKS[name](Path(scratch))
