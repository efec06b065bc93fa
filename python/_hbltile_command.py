"""The `hbltile` command of the Python package. It is outside the package, so that it starts without importing NumPy."""

import os
import sys


def native_file(name: str) -> str:
    """The path of the command or the library: in the folder that HBLTILE_BUILD names, else in the package."""
    folder = os.environ.get("HBLTILE_BUILD") or os.path.join(os.path.dirname(__file__), "hbltile", "native")
    if os.path.isdir(folder) or os.environ.get("HBLTILE_BUILD"):
        return os.path.abspath(os.path.join(folder, name))
    from importlib.resources import files  # an editable install maps the name into its build folder

    return str(files("hbltile") / "native" / name)


def main() -> int:
    command = native_file("hbltile")
    os.environ |= {"HBLTILE_PYTHON": sys.executable, "HBLTILE_ONNX_TRANSLATOR": os.path.abspath(__file__)}
    try:
        os.execv(command, ["hbltile", *sys.argv[1:]])
    except OSError as error:
        print(f"hbltile: error: cannot start {command}: {error.strerror}", file=sys.stderr)
        return 1


if __name__ == "__main__":  # as the command's translator
    import signal

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # it ends with the command, and without a traceback
    from hbltile._onnx_command import print_translation

    print_translation(*sys.argv[1:])
