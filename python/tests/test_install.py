"""Installs into a scratch folder, and uses what is there from outside the checkout."""

import json
import os
import shlex
import subprocess
import sys

import pytest

MATMUL = "hbltile tile 'ik,kj->ij' i,j,k=64 --cache 1KiB --json"


def shell(script, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in ("HBLTILE_BUILD", "PYTHONPATH")}
    environment |= {name: str(value) for name, value in variables.items()}
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def modules(folder):
    return sorted(path.name for path in folder.glob("hbltile-*.so"))


def test_meson_install(root, tmp_path):
    build, stage = root / "build", tmp_path / "stage"
    shell(f"meson install --no-rebuild -C {shlex.quote(str(build))} --destdir {shlex.quote(str(stage))}", tmp_path)
    prefix, library = next(stage.rglob("bin/hbltile")).parents[1], next(stage.rglob("libhbltile.so.0"))
    variables = dict(PATH=f"{prefix}/bin:{os.environ['PATH']}", prefix=prefix, library=library, root=root)

    def run(script, **more):
        return shell(script, tmp_path, **variables, **more)

    assert json.loads(run(MATMUL))["nests"][0]["exponent"] == "3/2"
    assert modules(library.parent) == modules(build)
    exports = run('nm -D --defined-only --format=just-symbols "$library"').split()
    assert "hbltile_kernel_run" in exports and all(name.startswith("hbltile_") for name in exports)

    flags = run(
        'pkg-config --define-variable=prefix="$prefix" --cflags --libs hbltile',
        PKG_CONFIG_PATH=library.parent / "pkgconfig",
    )
    run(f'cc "$root/tests/install/threads.c" -pthread {flags}')
    assert run("./a.out 2>&1", LD_LIBRARY_PATH=library.parent).split() == ["1", "4", "9", "16"]

    assert run('groff -k -man -Tutf8 -ww -z "$prefix/share/man/man1/hbltile.1" 2>&1') == ""
    assert "--cache SIZES" in run('groff -k -man -Tascii -P-cbou "$prefix/share/man/man1/hbltile.1"')
    complete = """. "$prefix/share/bash-completion/completions/hbltile"
        COMP_WORDS=(hbltile {}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _hbltile; echo "${{COMPREPLY[*]}}" """
    assert run(complete.format("pol")) == "polytope\n"
    assert run(complete.format("tile p.hbl --cac")) == "--cache\n"


@pytest.mark.package
def test_the_wheel_of_the_sdist(root, tmp_path):
    variables = dict(PATH=f"{tmp_path}/venv/bin:{os.environ['PATH']}", python=sys.executable, root=root)

    def run(script):
        return shell(script, tmp_path, **variables)

    run('"$python" -m build "$root" --outdir dist -Csetup-args=-Doptimization=0 -Csetup-args=-Ddebug=false')
    run('"$python" -m venv venv && venv/bin/pip install -q --no-compile dist/*.whl')
    package = next(tmp_path.glob("venv/lib/*/site-packages/hbltile"))
    assert (package / "py.typed").exists() and modules(package / "native") == modules(root / "build")
    assert json.loads(run(MATMUL))["nests"][0]["exponent"] == "3/2"
    product = "import hbltile, numpy; a = numpy.ones((200, 200)); print(hbltile.einsum('ik,kj', a, a.T)[0, 0])"
    assert run(f'python -W error -c "{product}"') == "200.0\n"
