"""Confining a student's process with bubblewrap. It starts with nothing, and is given what Python needs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import matplotlib

PACKAGE = Path(__file__).parents[1]
SCRATCH_MB = 200
HOME, NOBODY = "/tmp/scratch", "65534"
SETTINGS = {
    "MPLBACKEND": "agg",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUTF8": "1",
    "CUDA_VISIBLE_DEVICES": "",
}
# Programs and libraries. Not all of /usr or /etc, where somebody may keep a course.
SYSTEM = (
    *(f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in ("bin", "lib", "lib64")),
    *("/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime", "/usr/share/zoneinfo", "/nix/store"),
)
ADVICE = (
    "On Linux, install bubblewrap 0.8 or later, as with: sudo apt install bubblewrap. On Windows, grade in "
    "WSL 2, and on macOS in a Linux virtual machine. Or pass --unconfined, to run the students' code with "
    "your own rights"
)


class NoSandbox(ValueError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"there is no sandbox for the students' code: {cause}. {ADVICE}")


def sandbox(private: Iterable[Path] = ()) -> list[str]:
    """What to put before a command to confine it. `private` paths are hidden even if they are in Python's."""
    program = shutil.which("bwrap") if sys.platform == "linux" else None
    if program is None:
        raise NoSandbox("bwrap was not found" if sys.platform == "linux" else "bubblewrap needs Linux")
    command = [program, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    command += ["--uid", NOBODY, "--gid", NOBODY, "--hostname", "sandbox"]
    command += ["--die-with-parent", "--new-session"]
    command += ["--proc", "/proc", "--dev", "/dev"]
    for folder in ("/tmp", "/dev/shm"):
        command += ["--size", str(SCRATCH_MB * 10**6), "--tmpfs", folder]
    command += [*_mounts([*private, Path.home()]), "--dir", HOME, "--chdir", HOME]
    # Or each process would list the fonts again.
    for fonts in Path(matplotlib.get_cachedir()).glob("fontlist-*.json"):
        command += ["--ro-bind-try", str(fonts), f"/tmp/.matplotlib/{fonts.name}"]
    command += ["--remount-ro", "/dev", "--remount-ro", "/proc", "--remount-ro", "/"]

    trial = subprocess.run(
        [*command, sys.executable, "-c", "import parl_lite"], env=environment(), capture_output=True
    )
    if trial.returncode:
        raise NoSandbox(trial.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    return command


def environment() -> dict[str, str]:
    """All that the sandbox gets. The two settings of ours that pass tell NumPy which processor it has."""
    passed = {name: x for name, x in os.environ.items() if name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    paths = [str(x) for x in (PACKAGE.parent, *_library_folders())]
    home = {
        "HOME": HOME,
        "USER": "student",
        "IPYTHONDIR": "/tmp/.ipython",
        "MPLCONFIGDIR": "/tmp/.matplotlib",
    }
    return SETTINGS | passed | home | {"PATH": "/usr/bin:/bin", "PYTHONPATH": os.pathsep.join(paths)}


def _library_folders() -> list[Path]:
    """Those that packages are installed in. Others on the path, such as a checkout, could hold anything."""
    folders = (Path(entry).absolute() for entry in sys.path if entry)
    return [x for x in folders if x.name.endswith("-packages") and x.is_dir()]


def _mounts(private: list[Path]) -> Iterator[str]:
    program = Path(sys.executable)
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), program.resolve().parents[1]}
    wanted = [prefix / name for prefix in prefixes for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    shown = sorted({x for x in (*map(Path, SYSTEM), *wanted, *_library_folders(), PACKAGE) if x.exists()})
    shown = [x for x in shown if not any(parent in shown for parent in x.parents)]
    for path in shown:
        yield from ("--ro-bind", str(path), str(path))
    while program.is_symlink():  # each link on the way to Python itself
        if not any(map(program.is_relative_to, shown)):
            yield from ("--symlink", str(program.readlink()), str(program))
        program = Path(os.path.normpath(program.parent / program.readlink()))

    # Every installed copy of the package holds the solutions.
    copies = [x for path in shown for x in path.glob("python*/*-packages/parl_lite/notebooks")]
    copies += [PACKAGE / "notebooks", *(x / "parl_lite" / "notebooks" for x in _library_folders())]
    for secret in {x.resolve() for x in (*private, *copies) if x.exists()}:
        for path in (path for path in shown if secret.is_relative_to(path.resolve())):
            place = str(path / secret.relative_to(path.resolve()))
            yield from (
                ("--tmpfs", place, "--remount-ro", place)
                if secret.is_dir()
                else ("--ro-bind", "/dev/null", place)
            )
