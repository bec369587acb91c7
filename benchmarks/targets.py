"""The ratios that the project aims at, from the medians of the other rows."""

import math
from collections.abc import Iterator, Sequence

from benchmarks import equations, growth, learning, throughput
from benchmarks.commands import ON_A_GPU
from benchmarks.measuring import Row, Size
from benchmarks.race import BATCH

PART = "targets"


def rows(measured: Sequence[Row], size: Size) -> Iterator[Row]:
    """A row's unit states its target. One whose peer was not measured is left out."""

    def of(part: str, name: str, unit: str | None = None) -> float:
        same = (x for x in measured if (x.part, x.name) == (part, name) and unit in (None, x.unit))
        return next((row.median for row in same), math.nan)

    def against(name: str) -> float:
        return rate / of(throughput.PART, name)

    def most_growth(unit: str) -> float:
        grown = (x for x in measured if x.part == growth.PART and x.unit == unit and x.name != growth.BASE)
        base = of(growth.PART, growth.BASE, unit) or math.nan
        return max(x.median / base / int(x.name.partition("×")[2]) for x in grown)

    sweep = f"sweep of {size.runs} runs"
    rate = size.runs * size.updates * BATCH / of("commands", sweep, "s")
    training = of(throughput.PART, throughput.COHORT)
    sb3_seconds = min(of(learning.PART, name) for name in throughput.SB3.values())
    sb3_seconds = math.nan if math.isinf(sb3_seconds) else sb3_seconds  # with no time, there is no ratio
    ratios = [
        ("the sweep's episodes a second", rate, "none"),
        ("the sweep's, times the prototype", against(throughput.PROTOTYPE), "at least 3"),
        *(
            (f"a cohort's, times {x}", training / of(throughput.PART, x), "at least 20")
            for x in throughput.SB3.values()
        ),
        *((f"the sweep's, times {x}", against(x), "at least 20") for x in throughput.SB3.values()),
        ("the limit's, times a cohort's", of(throughput.PART, throughput.LIMIT) / training, "none"),
        ("the limit's, times the sweep's", 1 / against(throughput.LIMIT), "none"),
        *(
            (
                f"seconds to 0.8, over Stable-Baselines3's: {x}",
                of(learning.PART, x) / sb3_seconds,
                "at most 0.1",
            )
            for x in (learning.ALONE, learning.SHARE)
        ),
        *(
            (
                f"the {x}'s time over open-parl's",
                of(equations.PART, f"{x}, ours") / of(equations.PART, f"{x}, theirs"),
                "at most 1.5",
            )
            for x in ("reward", "metric")
        ),
        ("the sweep's largest process, in MB", of("commands", sweep, "MB"), "at most 2000"),
        ("growth of time over that of the work", most_growth("ms an update"), "at most 1.1"),
        ("growth of memory over that of the work", most_growth("MB of tensors"), "at most 1.1"),
        ("seconds for 1,000 runs on the GPU", of("commands", ON_A_GPU, "s"), "at most 60"),
    ]
    for name, value, target in ratios:
        if not math.isnan(value):
            yield Row(PART, name, _judged(value, target), [value])


def _judged(value: float, target: str) -> str:
    if target == "none":
        return ""
    bound = float(target.split()[-1])
    met = value >= bound if target.startswith("at least") else value <= bound
    return f"{target}: {'met' if met else 'missed'}"
