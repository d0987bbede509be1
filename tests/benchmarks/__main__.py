"""`python -m tests.benchmarks [WORD...]` runs each bench_*.py, or those named like WORD."""

import importlib
import sys
from pathlib import Path

for path in sorted(Path(__file__).parent.glob("bench_*.py")):
    if sys.argv[1:] and not any(word in path.stem for word in sys.argv[1:]):
        continue
    print(f"\n{path.stem}\n\n| Work | Ours | Peer | Result | Target | Met |\n{'|---' * 6}|")
    for *cells, met in importlib.import_module(f"{__package__}.{path.stem}").rows():
        print("|", " | ".join([*cells, "yes" if met else "**no**"]), "|", flush=True)
