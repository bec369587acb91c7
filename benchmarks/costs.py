"""What the commands cost, start-up included: wall time, CPU time and peak memory. Linux and macOS."""

import argparse
import json
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from statistics import median

from parl_lite.tables import format_table

ROWS = 1_000_000
PARL_LITE = [sys.executable, "-m", "parl_lite"]


def measure(command: list[str]) -> tuple[float, float, float]:
    """Seconds on the clock, CPU seconds and megabytes of one run, in a folder of its own."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return seconds, usage.ru_utime + usage.ru_stime, megabytes


def write_trace(path: Path, rows_an_episode: int) -> str:
    draw = random.Random(0)
    with path.open("w") as file:
        if path.suffix == ".csv":
            print("episode,stage,agent,steps", file=file)
        for i in range(ROWS):
            agent = f"agent-{i % 10}" if i % 10 else "main"
            steps = draw.randrange(5000) / 100
            row = {
                "episode": f"task-{i // rows_an_episode}",
                "stage": i // 10 % 5,
                "agent": agent,
                "steps": steps,
            }
            print(",".join(map(str, row.values())) if path.suffix == ".csv" else json.dumps(row), file=file)
    return str(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--peer", nargs=argparse.REMAINDER, help="another command to time; give absolute paths"
    )
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        traces = {
            "CSV": write_trace(Path(folder, "a.csv"), 50),
            "JSON Lines": write_trace(Path(folder, "b.jsonl"), 50),
            "CSV, an episode a row": write_trace(Path(folder, "c.csv"), 1),
        }
        commands = {"train": [*PARL_LITE, "train", "--out", "run"]}
        commands |= {"peer": options.peer} if options.peer else {}
        commands |= {f"steps, a million rows of {k}": [*PARL_LITE, "steps", v] for k, v in traces.items()}
        rows = []
        for name, command in commands.items():
            wall, cpu, memory = zip(*(measure(command) for _ in range(options.repeats)), strict=True)
            times = [f"{median(x):.1f} ({min(x):.1f} to {max(x):.1f})" for x in (wall, cpu)]
            rows.append([name, *times, f"{max(memory):.0f}"])

    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}, PyTorch {version('torch')}")
    print(f"Median and range of {options.repeats} runs")
    print(format_table(("", "seconds", "CPU seconds", "peak MB"), rows))


if __name__ == "__main__":
    main()
