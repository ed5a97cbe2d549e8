"""Runs the suites named, or all, and rewrites their tables in docs/performance.md."""

import argparse
import re
from pathlib import Path

from benchmarks import (
    auto,
    bench,
    bounds,
    budget,
    choosing,
    density,
    embeddings,
    family,
    kmeans,
    line,
    models,
    rules,
    scale,
    serving,
    sql,
    tables,
    threads,
    wide,
)
from service.core.kernels.compiler import compile_all

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SUITES = {
    suite.__name__: suite
    for module in (
        tables,
        rules,
        kmeans,
        wide,
        line,
        bounds,
        threads,
        serving,
        sql,
        family,
        models,
        density,
        embeddings,
        auto,
        choosing,
        scale,
        budget,
    )
    for suite in module.SUITES
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
parser.add_argument("--data", type=Path, help="public data, laid out as docs/performance.md says")
parser.add_argument("--print", action="store_true", help="leave the page as it is")
arguments = parser.parse_args()
bench.public_data = arguments.data
with bench.service():  # fills the cache, so that no option of our compiler reaches the peers
    compile_all()

for name in arguments.suites or SUITES:
    print(f"\n## {name}")
    lines = []
    try:
        for cells in SUITES[name]():
            lines.append("| " + " | ".join(map(str, cells)) + " |")
            print(lines[-1], flush=True)
    except bench.Absent as absent:
        print(f"Skipped: {absent}.")
        continue
    if not arguments.print:
        lines.insert(1, "|---" * len(cells) + "|")
        table = f"<!-- {name} -->\n" + "\n".join(lines) + "\n"
        PAGE.write_text(re.sub(rf"<!-- {name} -->\n(\|.*\n)*", table, PAGE.read_text()))
