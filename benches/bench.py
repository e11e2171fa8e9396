"""The measurements of docs/performance.md. `benches/run` starts this."""

import sys
import tempfile
from pathlib import Path

from calls import calls, relay
from flows import steps, waiting
from scale import audit, code_mode, crowd, reload, sizes, soak

from browser import browser

ALL = {
    one.__name__: one for one in (calls, relay, steps, waiting, reload, sizes, crowd, soak, code_mode, audit, browser)
}

if unknown := set(sys.argv[1:]) - set(ALL):
    sys.exit(f"there is no {', '.join(unknown)}; there are: {', '.join(ALL)}")
for name in sys.argv[1:] or ALL:
    with tempfile.TemporaryDirectory() as scratch:
        ALL[name](Path(scratch))
