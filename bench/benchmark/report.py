"""The page on performance: bench/page.md with its tables filled in, beside a folder with every measurement."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from string import Template

from .install import BENCH, say
from .published import COSTS, LOSSES, WORKLOADS, Workload, over_strongest
from .results import Results, Row, load, threads_text
from .summary import all_keys, headline_rows, headline_threads, least, mean, total

HEADLINE_COLUMNS = ("Workload", "Strongest peer", "Ratio", "Share of the limit", "Machine")
SPEED_COLUMNS = ("Workload", "Cases", "Strongest peer", "Ratio", "Worst case", "Share of the limit", "Machine")
LOSS_COLUMNS = ("Workload", "Strongest peer", "Ratio", "Machine", "Why")
Cells = dict[str, str]


def table(columns: Iterable[str], rows: Iterable[Cells]) -> str:
    lines = [list(columns), *([row[column] for column in columns] for row in rows)]
    lines.insert(1, ["---"] * len(lines[0]))
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def number(value: float) -> str:
    """No more digits than the noise leaves."""
    return f"{value:.{2 if value < 2 else 1 if value < 10 else 0}f}"


def short_name(processor: str) -> str:
    return re.sub(r"\((R|TM)\)| Processor| CPU| @", "", processor)


def machines(rows: list[Row]) -> str:
    return " and ".join(dict.fromkeys(short_name(row.processor) for row in rows))


def share_of_limit(row: Row) -> float:
    return row.roofline_seconds / row.seconds


def compared(workload: Workload, rows: list[Row]) -> list[Row]:
    """The workload's cases that were timed beside a peer."""
    timed = [row for row in rows if re.match(workload.cases, row.key) and row.ratio and not row.error]
    threads = headline_threads(rows)
    on_one = [row for row in timed if row.threads == 1 and workload.serial_peer]
    return on_one or [row for row in timed if row.threads == threads]


def cells(workload: Workload, rows: list[Row]) -> Cells:
    combine = total if workload.network else mean
    peer = workload.peer
    if workload.serial_peer:
        peer += ", both on 1 thread" if rows[0].threads == 1 else f", on 1 thread to our {rows[0].threads}"
    return {
        "Workload": workload.title,
        "Cases": str(len(rows)),
        "Strongest peer": peer,
        "Ratio": number(combine(rows, over_strongest)),
        "Worst case": number(least(rows, over_strongest)) if len(rows) > 1 else "",
        "Share of the limit": f"{combine(rows, share_of_limit):.0%}" if all(map(share_of_limit, rows)) else "",
        "Machine": machines(rows),
    }


def measured(workloads: Iterable[Workload], rows: list[Row]) -> list[Cells]:
    return [cells(workload, own) for workload in workloads if (own := compared(workload, rows))]


def losses(rows: list[Row]) -> list[Cells]:
    """A loss that has been mended drops out."""
    found = (line | {"Why": loss.cause} for loss in LOSSES for line in measured([loss.workload], rows))
    return [line for line in found if float(line["Ratio"]) < 1]


def costs(rows: list[Row]) -> list[Cells]:
    return [
        {"Cost": cost.title, "Measured": number(cost.combine(own, cost.value)) + cost.unit, "Machine": machines(own)}
        for cost in COSTS
        if (own := cost.usable(headline_rows(rows)))
    ]


def machine_list(results: Results) -> str:
    """Each processor with its caches and limits, and then the software."""
    facts, items = dict(results.facts), []
    for processor in dict.fromkeys(row.processor for row in results.rows):
        own = {name: facts.pop(name) for name in results.facts if name.partition(": ")[0] == processor}
        limits = own.get(f"{processor}: roofline, native, {threads_text(headline_threads(results.rows))}")
        items.append(f"- **{short_name(processor)}**: {own[processor]}." + (f" Limits: {limits}." if limits else ""))
    software = (fact if name in ("System", "Compiler") else f"{name} ({fact})" for name, fact in facts.items())
    return "\n".join([*items, f"- **Software**: {'; '.join(software)}."])


def doubts(rows: list[Row]) -> str:
    counts = {
        "were taken while other processes ran": sum(row.busy for row in rows),
        "came from `--quick` runs": sum(row.effort == "quick" for row in rows),
        "failed": sum(bool(row.error) for row in rows),
    }
    remarks = [f"{count} {what}" for what, count in counts.items() if count]
    return f" Of the {len(rows)} measurements, {', and '.join(remarks)}." if remarks else ""


def page(folder: Path) -> str:
    results = load(folder)
    rows = results.rows
    return Template((BENCH / "page.md").read_text(encoding="utf-8")).substitute(
        threads=threads_text(headline_threads(rows)),
        speed=table(SPEED_COLUMNS, measured(WORKLOADS, rows)),
        losses=table(LOSS_COLUMNS, losses(rows)),
        costs=table(("Cost", "Measured", "Machine"), costs(rows)),
        machines=machine_list(results),
        doubts=doubts(rows),
        folder=folder.name,
        bench=os.path.relpath(BENCH, folder.parent),
    )


def write(results: Results, path: Path) -> None:
    """Writes the page, and the folder that has its name. Cases that no suite has any more are dropped."""
    keys = all_keys()
    rows = sorted((row for row in results.rows if row.key in keys), key=lambda row: (keys.index(row.key), -row.threads))
    folder = path.with_suffix("")
    Results(rows, results.facts).save(folder)
    path.write_text(page(folder), encoding="utf-8")
    say(f"wrote {os.path.relpath(path)}")


def write_headlines(folder: Path, readme: Path) -> None:
    """Replaces the table under the heading Speed, so that it never differs from the page."""
    lines = table(HEADLINE_COLUMNS, measured((x for x in WORKLOADS if x.headline), load(folder).rows))
    old = readme.read_text(encoding="utf-8")
    new = re.sub(r"(\n## Speed\n(?:[^|#\n].*\n|\n)*)(?:\|.*\n)+", lambda found: f"{found[1]}{lines}\n", old)
    readme.write_text(new, encoding="utf-8")
