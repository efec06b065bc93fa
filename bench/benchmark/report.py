"""The report: a Markdown page, beside a folder with its charts and data."""

import os
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

from . import analysis, comparisons
from .cases import all_cases
from .install import BENCH, PEER_PYTHON, say
from .results import Results, Row, threads_text
from .summary import headline_threads, over_tensorly, over_tuned, over_untimed_reorders, over_yardstick, summarise

TITLES = {
    "matmul-f64": "Matrix products, f64",
    "matmul-f32": "Matrix products, f32",
    "matmul-avx2": "Matrix products, held to AVX2",
    "resnet50-b1": "ResNet-50, batch 1",
    "resnet50-b8": "ResNet-50, batch 8",
    "yolo9000-b1": "YOLO9000, batch 1",
    "mobilenet_v1-b8": "MobileNet v1, batch 8",
    "resnet50-b8-avx2": "ResNet-50, batch 8, held to AVX2",
    "tccg": "TCCG contractions, f64",
    "other-matmul-f64": "Held-out matrix products, f64",
    "other-matmul-f32": "Held-out matrix products, f32",
    "other-convolutions": "Held-out convolutions",
    "programs": "Programs derived from a loss",
    "adjoints": "Gradients through time loops, f64",
    "domains": "Triangles and semirings, f64",
}
LEGEND = """\
A ratio is our speed over the other's, so above 1 we are faster. *Roofline* is our share of the machine's measured limit.
*Traffic* is the modelled traffic of the schedule that runs, over its proved lower bound, at L1, L2 and L3."""


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [list(header), *map(list, rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def number(value: float, digits: int = 2) -> str:
    return f"{value:.{digits}f}" if value else ""


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.4g}" if seconds else ""


def traffic(row: Row) -> str:
    ratios = (row.traffic_over_bound_l1, row.traffic_over_bound_l2, row.traffic_over_bound_l3)
    return " / ".join(number(ratio, 1) for ratio in ratios if ratio)


def case_table(rows: list[Row], one_thread: dict[str, Row]) -> str:
    columns: dict[str, Callable[[Row], str]] = {
        "Case": lambda row: f"`{row.name}`" + (f" ×{row.count}" if row.count > 1 else ""),
        "Ours, ms": lambda row: milliseconds(row.seconds),
        "Peer, ms": lambda row: milliseconds(row.peer_seconds),
        "Peer": lambda row: row.peer,
        "Ratio": lambda row: number(row.ratio),
        "On 1 thread": lambda row: number(one_thread[row.key].ratio) if row.key in one_thread else "",
        "Reorders untimed": lambda row: number(over_untimed_reorders(row)),
        "Over TensorLy": lambda row: number(over_tensorly(row)),
        "Over matmul": lambda row: number(over_yardstick(row)),
        "Untuned / tuned": lambda row: number(over_tuned(row)),
        "GFLOP/s": lambda row: number(row.flops / row.seconds / 1e9, 1),
        "Roofline": lambda row: f"{row.roofline_seconds / row.seconds:.0%}",
        "Traffic": traffic,
    }
    shown = {title: cell for title, cell in columns.items() if any(map(cell, rows))}
    return table(shown, ([cell(row) for cell in shown.values()] for row in rows))


def group_sections(rows: list[Row], folder: Path) -> list[str]:
    threads = headline_threads(rows)
    one_thread = {row.key: row for row in rows if row.threads == 1 != threads}
    sections = []
    for group, title in TITLES.items():
        if timed := [row for row in rows if row.group == group and row.threads == threads and not row.error]:
            sections.append(f"### {title}")
            if (folder / f"{group}.svg").exists():
                sections.append(
                    f"![{title}: speed over the peer's, and share of the roofline]({folder.name}/{group}.svg)"
                )
            sections += ["<details><summary>Every case</summary>", case_table(timed, one_thread), "</details>"]
    return sections


def comparison_table(rows: list[Row]) -> str:
    columns: dict[str, Callable[[Row], str]] = {
        "Case": lambda row: f"`{row.name}`",
        "Ours, ms": lambda row: milliseconds(row.seconds),
        "Peer, ms": lambda row: milliseconds(row.peer_seconds),
        "Peer": lambda row: row.peer,
        "Ratio": lambda row: number(row.ratio),
        "Over Polly": lambda row: number(row.polly_seconds and row.polly_seconds / row.seconds),
        "Over the best plan": lambda row: number(row.over_best_plan),
        "Ready in, s": lambda row: number(row.setup_seconds, 3),
        "Plan, MiB": lambda row: number(row.plan_bytes / 2**20, 1),
        "Peak, MiB": lambda row: number(row.workspace_bytes / 2**20, 0),
        "Bytes over the bound": lambda row: number(row.moved_over_bound),
        "Saving": lambda row: number(row.saving),
    }
    shown = {title: cell for title, cell in columns.items() if any(map(cell, rows))}
    return table(shown, ([cell(row) for cell in shown.values()] for row in rows))


def comparison_sections(rows: list[Row]) -> list[str]:
    sections, threads = [], headline_threads(rows)
    for group, suite in comparisons.SUITES.items():
        if own := [row for row in rows if row.group == group and row.threads == threads and not row.error]:
            sections += [f"### {suite.TITLE}", "<details><summary>Every case</summary>"]
            sections += [comparison_table(own), "</details>"]
    return sections


def processors_table(rows: list[Row]) -> list[str]:
    """Nothing, if one processor ran them all."""
    groups: dict[str, dict[str, None]] = {}
    for row in rows:
        group = row.key.rpartition("/")[0] if row.group == analysis.GROUP else row.group
        groups.setdefault(row.processor, {})[f"`{group}`"] = None
    cells = [(name, ", ".join(own)) for name, own in groups.items()]
    return [table(("Processor", "Ran these cases"), cells)] if len(cells) > 1 else []


def page(results: Results, folder: Path) -> str:
    rows = results.rows
    lines = summarise(rows, with_unmeasured=True)
    parts = [
        "# Performance",
        f"`./dev bench --report` writes this page. Kernels ran on {threads_text(headline_threads(rows))}. Means are"
        " geometric; a network's figure compares total times, each layer counted as often as it occurs.",
        table(("Figure", "Measured", "Target", ""), ((x.title, x.measured, x.target, x.verdict) for x in lines)),
    ]
    if quick := sum(row.effort == "quick" for row in rows):
        parts.append(f"{quick} of the {len(rows)} measurements come from `--quick` runs, which take fewer turns.")
    if busy := sum(row.busy for row in rows):
        parts.append(
            f"Other processes were running during {busy} of the {len(rows)} measurements, which may be far off."
        )
    if failed := [row for row in rows if row.error]:
        parts += [
            "## Failures",
            table(("Case", "Threads", "Cause"), ((x.key, str(x.threads), x.error) for x in failed)),
        ]
    if (folder / "notes.md").exists():
        parts.append((folder / "notes.md").read_text(encoding="utf-8").strip())
    parts += ["## Machine and versions", table(("", ""), results.facts.items()), *processors_table(rows)]
    parts.append((BENCH / "method.md").read_text(encoding="utf-8").strip())
    parts += ["## Results", f"{LEGEND} [results.csv]({folder.name}/results.csv) has every measurement."]
    parts += group_sections(rows, folder) + comparison_sections(rows)
    commands = {command.key: command for command in analysis.commands()}
    if timed := [row for row in rows if row.key in commands and not row.error]:
        cells = ((f"`{commands[row.key]}`", number(row.seconds, 3)) for row in timed)
        parts += ["### Analysis", table(("Command", "Seconds"), cells)]
    return "\n\n".join(parts) + "\n"


def write(results: Results, path: Path, with_charts: bool) -> None:
    """Writes the page, and the folder that has its name. Cases that no suite has any more are dropped."""
    keys = [case.key for case in all_cases()] + [command.key for command in analysis.commands()]
    keys += [case.key for _, case in comparisons.select()]
    rows = sorted((row for row in results.rows if row.key in keys), key=lambda row: (keys.index(row.key), -row.threads))
    results, folder = Results(rows, results.facts), path.with_suffix("")
    results.save(folder)
    for group in TITLES:
        (folder / f"{group}.svg").unlink(missing_ok=True)
    if with_charts:
        command = [str(PEER_PYTHON), "-m", "benchmark.charts", str(folder)]
        subprocess.run(command, env={**os.environ, "PYTHONPATH": str(BENCH)}, check=True)
    path.write_text(page(results, folder), encoding="utf-8")
    say(f"wrote {os.path.relpath(path)}")
