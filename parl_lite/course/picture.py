"""Which problems the class missed."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from matplotlib.ticker import MaxNLocator

from parl_lite.course.grades import Grade
from parl_lite.viz.style import ORANGE, SKY, VERMILION, Figure, tidy

COLOURS = {"no points": VERMILION, "some": ORANGE, "all": SKY}


def missed(grades: Iterable[Grade]) -> Figure:
    """A bar for each problem, over the notebooks that could be run."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for grade in sorted(
        (x for x in grades if x.result.digest and not x.group), key=lambda x: x.result.assignment
    ):
        scores = {name: (x.score, x.max_score) for name, x in grade.result.problems.items()}
        by_hand = {name: (grade.points(name), most) for name, most in grade.result.written.items()}
        for name, (score, most) in (scores | by_hand).items():
            if score is not None:
                share = "all" if score > most - 1e-6 else "some" if score else "no points"
                counts[f"{grade.result.assignment}: {name}"][share] += 1

    figure = Figure(6.5, 1.3 + 0.28 * len(counts))
    axes, left = figure.subplots(), [0] * len(counts)
    for share, colour in COLOURS.items():
        widths = [count[share] for count in counts.values()]
        bars = axes.barh(range(len(counts)), widths, left=left, color=colour, label=share)
        axes.bar_label(bars, [str(x or "") for x in widths], label_type="center", fontsize=8)
        left = [a + b for a, b in zip(left, widths, strict=True)]
    axes.set_yticks(range(len(counts)), list(counts), parse_math=False)
    axes.set(xlabel="students", ylim=(len(counts) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    tidy(axes)
    return figure
