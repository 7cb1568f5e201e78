"""`python -m benchmarks [NAME ...]` prints a Markdown table for each benchmark, and then the missed targets.

A benchmark is `main(folder)` in benchmarks/bench_NAME.py, which times something, or in check_NAME.py, which measures
accuracy or behaviour under load. "speed" names all of the first kind, and "checks" all of the second. The name of a
computation times that one alone.
"""

import compileall
import importlib
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

from benchmarks import bench_computations, harness


def modules(prefix):
    return {path.stem.removeprefix(prefix): path.stem for path in sorted(Path(__file__).parent.glob(f"{prefix}*.py"))}


def run(name, main, columns):
    """Whether it ran without a fault."""
    began = time.perf_counter()
    print(f"\n## {name}\n")
    harness.row(*columns)
    print("|---" * len(columns) + "|")
    with tempfile.TemporaryDirectory(prefix="commissure-bench-") as folder:
        try:
            main(Path(folder))
        except harness.NotRun as reason:
            harness.note(name, f"not run: {reason}")
        except Exception:
            traceback.print_exc()
            return False
    print(f"\nThis took {time.perf_counter() - began:.0f} s.", flush=True)
    return True


def main(words):
    groups = {"speed": modules("bench_"), "checks": modules("check_")}
    known, computations = groups["speed"] | groups["checks"], bench_computations.computations()
    if unknown := set(words) - {*groups, *known, *computations}:
        sys.exit(
            f"There is no benchmark {', '.join(unknown)}. There are: {', '.join([*groups, *known, *computations])}"
        )
    # An installed package has its bytecode, whatever the environment says about writing any.
    for package in ("computations", "consortia", "portal", "workers"):
        compileall.compile_dir(harness.ROOT / package, quiet=1)
    sound = True
    if chosen := [word for word in words if word in computations]:
        sound = run("computations", partial(bench_computations.main, only=chosen), bench_computations.COLUMNS)
    for name in [name for word in words or groups for name in groups.get(word, [word]) if name in known]:
        module = importlib.import_module(f"benchmarks.{known[name]}")
        sound &= run(name, module.main, getattr(module, "COLUMNS", harness.COLUMNS))
    print("\n## Missed targets, the worst first\n", *(f"- {words}" for _, words in sorted(harness.misses)), sep="\n")
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
