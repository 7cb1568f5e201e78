"""`python -m benchmarks [NAME ...]` runs `main(folder)` of each benchmarks/bench_NAME.py, by default of all."""

import compileall
import importlib
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import ROOT, NotRun, note

known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(known)}")
# An installed package has its bytecode, whatever the environment says about writing any.
for package in ("computations", "consortia", "portal", "workers"):
    compileall.compile_dir(ROOT / package, quiet=1)
print("| Work | Commissure | Peer | Peer's time | Ratio | Agreement |\n|---|---|---|---|---|---|", flush=True)
for name in sys.argv[1:] or known:
    with tempfile.TemporaryDirectory(prefix="commissure-bench-") as folder:
        try:
            importlib.import_module(f"benchmarks.bench_{name}").main(Path(folder))
        except NotRun as reason:
            note(name, f"not run: {reason}")
