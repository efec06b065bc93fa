"""The command line, and the order of a run."""

import argparse
import json
import platform
import re
import shlex
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from . import analysis, comparisons, gpu, polybench, report
from .cases import LARGE_FLOPS, SUITES, Case
from .install import COMPILER, OUTPUT, ROOT, build_support, install_peers, say
from .measure import CORES, FULL, QUICK, Bench, Settings
from .programs import Program
from .results import Results, Row, load, threads_text
from .summary import (
    TARGET_THREADS,
    over_devito,
    over_tensorly,
    over_tuned,
    over_untimed_reorders,
    over_yardstick,
    summarise,
)
from .work import Convolution
from .workers import Failure

SUITE_NAMES = [*SUITES, analysis.GROUP, analysis.PYTHON, *comparisons.SUITES]
MAX_SECONDS = 120  # well within the time that a side has to answer
LIBRARY_NAMES = {
    "openblas": "OpenBLAS",
    "onednn": "oneDNN",
    "loops": "Plain loops",
    "numpy": "NumPy",
    "numpy_openblas": "NumPy, second build",
    "pytorch": "PyTorch",
    "jax": "JAX",
    "tensorly": "TensorLy",
    "devito": "Devito",
}
EXAMPLES = """\
  ./dev bench --report                                  everything, into docs/performance.md
  ./dev bench matmul --quick                            a first look
  ./dev bench --only 'resnet50-b8/.*conv2/forward' --threads 2
  ./dev bench --only 'yolo.*conv5/filter' --print       the hbltile command for that case

Peers are installed into $HBLTILE_BENCH_PEERS (default: build-peers). The suites cp and fits use a splatt on PATH,
and the real tensors in $HBLTILE_BENCH_TENSORS."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench", epilog=EXAMPLES, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITE_NAMES)} (default: all); or {gpu.SUITE}, alone")
    add("--only", metavar="REGEX", default="", help="the cases whose GROUP/NAME has a match")
    add("--threads", type=int, metavar="N", help=f"only this many (default: {TARGET_THREADS}, then most cases on 1)")
    add("--quick", action="store_true", help="fewer turns, one thread count, kept kernels, no very large cases")
    add("--seconds", type=float, help=f"of turns for each case; more is steadier (default: {FULL.case_seconds})")
    add("--tune", type=float, metavar="SECONDS", help="also time each kernel after this much tuning")
    add("--plain-loops", action="store_true", help="also check our answers against plain loops (slow)")
    add("--polybench", type=Path, metavar="FOLDER", help="PolyBench/C 4.2.1, without which its kernels are left out")
    add("--print", action="store_true", help="print each case as an hbltile command, and time nothing")
    add("--report", action="store_true", help="merge the results into docs/performance.md and the README")
    add("--last", action="store_true", help="take the last run's results, and time nothing")
    arguments = parser.parse_intermixed_args()
    if gpu.SUITE in arguments.suites and (len(arguments.suites) > 1 or arguments.report or arguments.last):
        parser.error(f"the suite {gpu.SUITE} runs alone, and without --report or --last")
    for suite in set(arguments.suites) - {*SUITE_NAMES, gpu.SUITE}:
        parser.error(f"no suite is called {suite!r}; there are {', '.join(SUITE_NAMES)}")
    if arguments.threads is not None and not 1 <= arguments.threads <= CORES:
        parser.error(f"--threads must be between 1 and this machine's {CORES}")
    for option in ("seconds", "tune"):
        if (seconds := getattr(arguments, option)) is not None and not 0 < seconds <= MAX_SECONDS:
            parser.error(f"--{option} must be above 0 and at most {MAX_SECONDS}")
    if arguments.polybench and not (arguments.polybench / "utilities/polybench.c").is_file():
        parser.error(f"--polybench: {arguments.polybench} has no utilities/polybench.c")
    try:
        re.compile(arguments.only)
    except re.error as error:
        parser.error(f"--only: {error}")
    return arguments


def select(arguments: argparse.Namespace) -> tuple[list[Case], list[analysis.Command]]:
    suites = arguments.suites or SUITE_NAMES
    cases = [
        case for name in SUITES if name in suites for case in SUITES[name]() if re.search(arguments.only, case.key)
    ]
    if arguments.quick and not arguments.only:
        cases = [case for case in cases if case.work.flops < LARGE_FLOPS]
    commands = [x for x in analysis.commands() if x.suite in suites and re.search(arguments.only, x.key)]
    if not cases and not commands and not comparisons.select(suites, arguments.only):
        raise SystemExit(f"bench: no case matches {arguments.only!r}; --print lists them")
    return cases, commands


def command_line(case: Case, threads: int) -> str:
    program = "; ".join(case.work.program().splitlines())
    words = ["build/hbltile", "run", program, "--dtype", case.work.dtype, "--threads", str(threads), "--repeat", "10"]
    if isinstance(case.work, Program):
        words += (word for name, value in case.work.options.items() for word in (f"--{name}", value))
    words += ["--winograd"] if isinstance(case.work, Convolution) and case.work.winograd else []
    return ("" if case.target == "native" else f"HBLTILE_TARGET={case.target} ") + shlex.join(words)


def progress_line(row: Row) -> str:
    start = f"{row.key:<54} {row.threads}t"
    if row.error:
        return f"{start}  FAILED  {row.error}"
    line = f"{start} {row.seconds * 1e3:9.3f} ms"
    if not row.flops:
        line += f"  ratio {row.ratio:5.2f}  {row.peer}" if row.peer else ""
        line += f"  bytes over the bound {row.moved_over_bound:.2f}" if row.moved_over_bound else ""
        return line + (f"  over the best plan {row.over_best_plan:.2f}" if row.over_best_plan else "")
    line += f" {row.flops / row.seconds / 1e9:6.1f} GFLOP/s {row.roofline_seconds / row.seconds:4.0%}"
    line += f"  ratio {row.ratio:5.2f}  {row.peer} {row.peer_seconds * 1e3:.3f} ms" if row.peer else "  no peer"
    extras = {"untimed": over_untimed_reorders(row), "matmul": over_yardstick(row), "untuned/tuned": over_tuned(row)}
    extras |= {"tensorly": over_tensorly(row), "devito": over_devito(row)}
    line += "".join(f"  {name} {value:.2f}" for name, value in extras.items() if value)
    return line + "  BUSY" * row.busy


def record(results: Results, row: Row) -> None:
    row.processor = processor()
    results.rows.append(row)
    print(progress_line(row), flush=True)


def output_of(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()


@cache
def cpu_fields() -> dict[str, str]:
    return {entry["field"].rstrip(":"): entry["data"] for entry in json.loads(output_of("lscpu", "--json"))["lscpu"]}


def processor() -> str:
    """Virtual machines of different generations share one name, so the model's numbers tell them apart."""
    cpu = cpu_fields()
    name = cpu.get("Model name", platform.machine())
    return f"{name} (family {cpu['CPU family']}, model {cpu['Model']})" if "CPU family" in cpu else name


def machine_facts() -> dict[str, str]:
    cpu = cpu_fields()
    caches = (f"{level} {cpu[level + ' cache']}" for level in ("L1d", "L2", "L3") if level + " cache" in cpu)
    return {
        processor(): f"{CORES}{' virtual' * ('Hypervisor vendor' in cpu)} CPUs; {', '.join(caches)}",
        "System": platform.freedesktop_os_release()["PRETTY_NAME"],
        "Compiler": output_of(*COMPILER.split(), "--version").partition("\n")[0],
    }


def run_bench(bench: Bench, cases: list[Case], results: Results) -> None:
    roofs = f"{bench.peak_f64 / 5e8:.0f} GFLOP/s in f32, {bench.peak_f64 / 1e9:.0f} in f64"
    roofs += f"; memory {bench.bandwidths[max(bench.bandwidths)] / 1e9:.1f} GB/s"
    title = f"{processor()}: roofline, {cases[0].target}, {threads_text(bench.threads)}"
    results.facts[title] = roofs
    say(f"{title}: {roofs}")
    for group, members in groupby(cases, lambda case: case.group):
        say(f"compiling {group}")
        for row in bench.measure(list(members)):
            record(results, row)
    if cases[0].target == "native":
        results.facts |= {LIBRARY_NAMES.get(name, name): version for name, version in bench.versions().items()}


def run_cases(cases: list[Case], thread_counts: list[int], settings: Settings, results: Results) -> None:
    for target in dict.fromkeys(case.target for case in cases):
        if target == "avx2" and " avx2" not in output_of("lscpu"):
            say("leaving out the AVX2 cases: this processor lacks it")
            continue
        build_support(target)
        for threads in thread_counts:
            in_depth = threads == thread_counts[0]
            if chosen := [case for case in cases if case.target == target and (in_depth or case.scaling)]:
                with closing(Bench(settings, target, threads, in_depth)) as bench:
                    run_bench(bench, chosen, results)


def run(arguments: argparse.Namespace, missing: dict[str, str], results: Results) -> None:
    cases, commands = select(arguments)
    first = arguments.threads or min(TARGET_THREADS, CORES)
    thread_counts = [first] if arguments.threads or arguments.quick or first == 1 else [first, 1]
    results.facts |= machine_facts()
    results.facts |= {LIBRARY_NAMES[name]: f"missing: {why}" for name, why in missing.items() if name in LIBRARY_NAMES}
    with tempfile.TemporaryDirectory() as scratch:
        kernels = (OUTPUT if arguments.quick else Path(scratch)) / "kernels"
        effort = QUICK if arguments.quick else FULL
        effort = replace(effort, case_seconds=arguments.seconds or effort.case_seconds)
        settings = Settings(
            effort, kernels, not arguments.quick, arguments.tune, arguments.plain_loops, frozenset(missing)
        )
        run_cases(cases, thread_counts, settings, results)
    for command in commands:
        record(results, analysis.measure(command))
    polybench.folder = arguments.polybench
    for suite, comparison in comparisons.select(arguments.suites or SUITE_NAMES, arguments.only):
        if row := suite.measure(comparison, first):
            record(results, row)


def main() -> int:
    arguments = parse_arguments()
    if gpu.SUITE in arguments.suites:
        seconds = arguments.seconds or (QUICK if arguments.quick else FULL).case_seconds
        return gpu.run(arguments.only, seconds, arguments.print)
    cases, commands = select(arguments)
    if arguments.print:
        for case in cases:
            print(f"# {case.key}\n{command_line(case, arguments.threads or TARGET_THREADS)}")
        for command in commands:
            print(f"# {command.key}\n{command}")
        for _, comparison in comparisons.select(arguments.suites or SUITE_NAMES, arguments.only):
            print(f"# {comparison.key}\n{comparison}")
        return 0
    missing, began = install_peers(), time.perf_counter()
    results, finished = load(OUTPUT / "performance") if arguments.last else Results(), True
    if not arguments.last:
        try:
            run(arguments, missing, results)
        except (KeyboardInterrupt, Failure) as error:
            say(f"stopped early: {str(error) or 'interrupted'}")
            finished = False
    for line in summarise(results.rows):
        print(f"{line.title:<80} {line.measured:>9}  {line.target:<8} {line.verdict}".rstrip())
    report.write(results, OUTPUT / "performance.md")
    if arguments.report and finished:
        published = load(ROOT / "docs/performance")
        published.update(results)
        report.write(published, ROOT / "docs/performance.md")
        report.write_headlines(ROOT / "docs/performance", ROOT / "README.md")
    if busy := sum(row.busy for row in results.rows):
        say(f"other processes were running during {busy} measurements (marked BUSY), which may be far off")
    failed = sum(bool(row.error) for row in results.rows)
    say(f"{len(results.rows)} measurements in {time.perf_counter() - began:.0f} s; {failed} failed")
    return 0 if finished and not failed else 1
