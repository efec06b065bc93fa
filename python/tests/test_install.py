"""Installs into a scratch folder, and uses what is there from outside the checkout."""

import json
import os
import re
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


USE_EVERYTHING = """
import hbltile, numpy as np

a = np.random.default_rng(0).random((200, 200))
for _ in range(3):  # the kernel is unloaded while its threads wait
    assert np.allclose(hbltile.compile("C[i,j] = A[i,k] * A[j,k]")(A=a)["C"], hbltile.einsum("ik,kj", a, a.T))
    hbltile.clear_cache()
assert np.allclose(a @ hbltile.compile("x = solve(A, b)")(A=a, b=a[0])["x"], a[0])
assert str(hbltile.bound("ik,kj->ij", sizes=dict(i=64, j=64, k=64), cache="1KiB")[0].exponent) == "3/2"
print(*{line.split()[-1] for line in open("/proc/self/maps") if ".so" in line})
"""
# glibc, and what manylinux lets a wheel take for granted.
OF_EVERY_SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|z|gcc_s|stdc\+\+))\.so")


@pytest.mark.package
def test_the_wheel(root, tmp_path):
    (wheel,) = root.glob("dist/*.whl")
    variables = dict(PATH=f"{tmp_path}/venv/bin:{os.environ['PATH']}", python=sys.executable, root=root, wheel=wheel)

    def run(script, **more):
        return shell(script, tmp_path, **variables, **more)

    assert "-py3-none-manylinux_" in wheel.name
    run('"$python" -m venv venv && venv/bin/pip install -q --no-compile "$wheel"')
    package = next(tmp_path.glob("venv/lib/*/site-packages/hbltile"))
    licences = next(package.parent.glob("hbltile-*.dist-info/licenses"))
    assert (licences / "LICENSE").read_text() == (root / "LICENSE").read_text()
    assert any(licences.glob("bundled/libglpk*")) and any(licences.glob("bundled/libopenblas*"))
    assert (package / "py.typed").exists() and len(modules(package / "native")) == 1
    assert not any(package.parent.glob("hbltile.libs/libmpi*"))
    assert json.loads(run(MATMUL))["nests"][0]["exponent"] == "3/2"

    # Of this machine's libraries, the package takes only the OpenMP runtime, and it brings one of those too.
    loaded = 'import numpy.random, shutil; print(*(line.split()[-1] for line in open("/proc/self/maps")))'
    by_numpy = set(run('python -c "$code"', code=loaded).split())
    settings = dict(HBLTILE_COMPILE="always", OMP_NUM_THREADS=2)
    by_us = set(run('python -W error -c "$code"', code=USE_EVERYTHING, **settings).split()) - by_numpy
    ours = (str(tmp_path), os.environ["HBLTILE_CACHE"], sys.base_prefix + "/lib/python")
    others = {os.path.basename(path) for path in by_us if not path.startswith(ours)}
    assert [name.partition(".")[0] for name in others if not OF_EVERY_SYSTEM.match(name)] == ["libgomp"]
    assert len([path for path in by_us if "libgomp" in path]) == 1
    for line in run('ldd "$command"', command=package / "native/hbltile").splitlines():
        assert "=>" not in line or str(tmp_path) in line or OF_EVERY_SYSTEM.match(line.strip()), line

    # libclang and MPI are the system's.
    (tmp_path / "f.c").write_text(
        "#include <stddef.h>\nvoid f(double *x) { for (size_t i = 0; i < 9; i++) x[i] = 1; }\n"
    )
    assert json.loads(run("hbltile bound f.c --cache 1KiB --json"))
    assert "libmpi" in run('ldd "$module" | grep -v "not found"', module=next(package.glob("native/hbltile-*.so")))
