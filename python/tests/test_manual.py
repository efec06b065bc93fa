"""The manual, the help, the man page and the completion, beside the product. tests/cli/test_manual.c checks the output
that `console` blocks show."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import MPI_ON_ONE_MACHINE
from onnx import TensorProto, helper

import hbltile

ROOT = Path(__file__).resolve().parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
COMMAND = os.environ["HBLTILE_BUILD"] + "/hbltile"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
FLAG = re.compile(r"(?<![\w-])--?[a-zA-Z][a-z-]*")
PAGES_ON_OTHER_TOOLS = {"docs/install.md", "docs/performance.md"}
# These build, install or test; test_install.py and `./dev` itself stand for them.
NOT_RUN = re.compile(r"^(\./dev|sudo|meson|pip|python3 -m venv|bench/)|pkg-config|hbltile-tests|\| man ")
# The files that pages take for granted.
SHAPES = {
    "a.npy": (30, 30),
    "b.npy": (30, 30),
    "x.npy": (40, 30, 20),
    "scan.npy": (40, 30, 20),
    "a0.npy": (40, 5),
    "b0.npy": (30, 5),
    "c0.npy": (20, 5),
    "edges.npy": (100, 100),
}


def blocks(page, language):
    return [text for kind, text in FENCED.findall(PAGES[page]) if kind == language]


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def save_model(path):
    image = helper.make_tensor_value_info("x", TensorProto.FLOAT, ("batch", 3, 16, 16))
    filters = onnx.numpy_helper.from_array(np.ones((8, 3, 3, 3), np.float32), "w")
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([helper.make_node("Conv", ["x", "w"], ["y"])], "net", [image], [result], [filters])
    onnx.save(helper.make_model(graph), path)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """As a checkout with a build, the reader's files, and the package's command on the path."""
    for name in ("examples", "include"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(os.environ["HBLTILE_BUILD"])
    for name, shape in SHAPES.items():
        np.save(tmp_path / name, np.random.default_rng(0).random(shape))
    np.savetxt(tmp_path / "ratings.tns", np.random.default_rng(0).integers(1, 20, (300, 4)), "%d")
    save_model(tmp_path / "model.onnx")
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    launcher = tmp_path / "hbltile"
    launcher.write_text(f"#!{sys.executable}\nfrom _hbltile_command import main\nraise SystemExit(main())\n")
    launcher.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    for name, value in MPI_ON_ONE_MACHINE.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("HBLTILE_CACHE", str(tmp_path / "cache"))  # `calibrate` would change later tests' plans


def hurried(line):
    line = re.sub(r"--tune \d+", "--tune 0.3", line)
    return line if "--tune" in line else line.replace("hbltile calibrate", "hbltile calibrate --tune 0.3")


@pytest.mark.parametrize("page", pages_with("sh"))
def test_the_commands_succeed(page, readers_folder):
    for block in blocks(page, "sh"):
        lines = [hurried(line) for line in block.replace("\\\n", "").splitlines() if not NOT_RUN.search(line)]
        script = ["bash", "-euxo", "pipefail", "-c", "\n".join(lines)]
        done = subprocess.run(script, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_python_runs(page, readers_folder):
    names = {}
    for block in blocks(page, "python"):
        if "tensorly" in block or "pyscf" in block:  # they change those libraries, so test_backends.py runs them apart
            continue
        if "torch" not in block or importlib.util.find_spec("torch"):
            exec(block, names)


@pytest.mark.parametrize("page", pages_with("hbl"))
def test_the_programs_are_well_formed(page):
    for block in blocks(page, "hbl"):
        assert hbltile.compile(block)


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/.*?)\)", PAGES["README.md"].partition("## Manual")[2])
    assert sorted(listed) == sorted(PAGES.keys() - {"README.md"})


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", path.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_published_figures_are_those_that_were_measured(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from benchmark import report

    measured = ROOT / "docs/performance"
    assert report.page(measured) == PAGES["docs/performance.md"]

    readme = tmp_path / "README.md"
    readme.write_text(PAGES["README.md"].replace("% |", "0% |"))
    report.write_headlines(measured, readme)
    assert readme.read_text() == PAGES["README.md"]


def test_links_lead_somewhere():
    broken = []
    for page, text in (PAGES | {"CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text()}).items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub("`.*?`", "", FENCED.sub("", text))):
            target = (ROOT / page).parent / file if file else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page}: {file}#{anchor}")
    assert not broken


def test_the_source_files_that_are_named_exist():
    named = {name for text in PAGES.values() for name in re.findall(r"`([\w*/]+\.c|src/[\w/.]+)`", text)}
    assert "opt/pipeline.c" in named
    places = [ROOT, *(folder for top in ("src", "tests") for folder in (ROOT / top).glob("**/"))]
    assert {name for name in named if not any(any(place.glob(name)) for place in places)} == set()


def test_the_page_on_architecture_has_every_pass():
    refusal = subprocess.run([COMMAND, "show", "y = x", "--after", "none"], capture_output=True, text=True).stderr
    listed = re.findall(r"^\| `([a-z-]+)`[ ★]* \|.*`\w+/[\w/]+\.c` \|$", PAGES["docs/architecture.md"], re.MULTILINE)
    assert re.search("in order: (.*)", refusal)[1].split(", ") == listed


@pytest.fixture(scope="module")
def flags():
    """Of each verb, as its help lists them."""
    verbs = re.findall(r"^  (\w+)  ", output_of(COMMAND, "--help"), re.MULTILINE)
    assert "tile" in verbs
    return {verb: re.findall(r"^  (-[\w-]+)", output_of(COMMAND, verb, "--help"), re.MULTILINE) for verb in verbs}


def test_the_man_page_and_the_completion_have_every_verb_and_option(flags):
    sections = dict(
        part.split("\n", 1) for part in output_of(COMMAND, "--man-page").replace("\\-", "-").split(".SS ")[1:]
    )
    assert list(sections) == list(flags)

    def complete(*words):
        script = (
            'source <("$0" --bash-completion); COMP_WORDS=("$0" "$@") COMP_CWORD=$#; _hbltile; echo "${COMPREPLY[*]}"'
        )
        return output_of("bash", "-c", script, COMMAND, *words).split()

    assert set(flags) <= set(complete(""))
    for verb, own in flags.items():
        assert re.findall(r"^\.TP\n\\fB(-[\w-]+)", sections[verb], re.MULTILINE) == own
        assert complete(verb, "-") == [*own, "--help"]


def test_the_page_on_commands_has_every_verb_and_option(flags):
    """A verb's options may be on the page that its row leads to."""
    page = PAGES["docs/commands.md"]
    homes = dict(re.findall(r"^\| \[`(\w+)`\]\(([^#)]*)", page, re.MULTILINE))
    assert list(homes) == list(flags)
    for verb, home in homes.items():
        assert set(flags[verb]) - set(FLAG.findall(page + PAGES.get(f"docs/{home}", ""))) == set(), verb


def test_the_manual_names_no_option_that_is_gone(flags):
    real = {"--help", "--version", "--man-page", "--bash-completion"}.union(*flags.values())
    for page in PAGES.keys() - PAGES_ON_OTHER_TOOLS:
        assert set(re.findall(r"`(--[a-z-]+)", PAGES[page])) - real == set(), page


def test_every_variable_of_the_environment_is_described():
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.c"))
    variables = set(re.findall(r'(?:getenv|setting)\("(HBLTILE_\w+|CC)"', source))
    assert "HBLTILE_CACHE" in variables
    for text in (PAGES["docs/running.md"], output_of(COMMAND, "--man-page")):
        assert {name for name in variables if name not in text} == set()
