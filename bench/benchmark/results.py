"""What was measured, and the files that keep it."""

import csv
import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

FORMAT_VERSION = 1


@dataclass
class Row:
    """One case on one number of threads. Times are in seconds; 0 stands for "not measured"."""

    group: str
    name: str
    threads: int
    count: int = 1
    flops: int = 0
    operand_bytes: int = 0
    seconds: float = 0.0
    peer: str = ""  # the fastest
    peer_seconds: float = 0.0
    openblas_seconds: float = 0.0
    tensorly_seconds: float = 0.0
    devito_seconds: float = 0.0
    untimed_reorders_seconds: float = 0.0  # oneDNN's
    polly_seconds: float = 0.0
    yardstick_flop_rate: float = 0.0
    whole_seconds: float = 0.0  # ours, without the conditions or the gradient
    tuned_seconds: float = 0.0
    constant_tile_seconds: float = 0.0
    roofline_seconds: float = 0.0
    traffic_over_bound_l1: float = 0.0
    traffic_over_bound_l2: float = 0.0
    traffic_over_bound_l3: float = 0.0
    compile_seconds: float = 0.0
    cached_start_seconds: float = 0.0
    workspace_bytes: int = 0
    moved_over_bound: float = 0.0  # the bytes of the busiest rank
    saving: float = 0.0  # the peer's rounds or memory over ours
    setup_seconds: float = 0.0  # reading a sparse tensor and building its plan, or making a kernel's first plan
    over_best_plan: float = 0.0
    plan_bytes: int = 0
    predicted_bytes: int = 0
    busy: int = 0  # 1 if other processes competed for the cores
    effort: str = "full"
    processor: str = ""
    error: str = ""

    @property
    def key(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def ratio(self) -> float:
        """Our speed over the peer's."""
        return self.peer_seconds / self.seconds if self.seconds else 0.0


@dataclass
class Results:
    rows: list[Row] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)  # machine, versions and roofs

    def update(self, newer: "Results") -> None:
        older = self.rows
        self.rows = list({(row.key, row.threads): row for row in older + newer.rows}.values())
        gone = {row.processor for row in older} - {row.processor for row in self.rows} - {""}
        facts = self.facts | newer.facts
        self.facts = {name: fact for name, fact in facts.items() if name.partition(": ")[0] not in gone}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "results.csv", "w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(column.name for column in fields(Row))
            for row in self.rows:
                writer.writerow(f"{x:.5g}" if x and isinstance(x, float) else x or "" for x in asdict(row).values())
        machine = json.dumps({"version": FORMAT_VERSION, "facts": self.facts}, indent=1, ensure_ascii=False)
        (folder / "machine.json").write_text(machine + "\n", encoding="utf-8")


def threads_text(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def load(folder: Path) -> Results:
    """Empty if the folder holds none."""
    if not (folder / "machine.json").exists():
        return Results()
    machine = json.loads((folder / "machine.json").read_text(encoding="utf-8"))
    if machine["version"] != FORMAT_VERSION:
        raise SystemExit(f"bench: {folder} holds results of format {machine['version']}, not {FORMAT_VERSION}")
    types = {name: type(value) for name, value in asdict(Row("", "", 0)).items()}
    with open(folder / "results.csv", newline="", encoding="utf-8") as file:
        rows = [
            Row(**{name: types[name](text) for name, text in line.items() if text}) for line in csv.DictReader(file)
        ]
    return Results(rows, machine["facts"])
