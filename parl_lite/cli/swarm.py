"""`parl-lite swarm`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from parl_lite.support.terminal import printable

# What could drive a terminal or reorder its text. Spaces and joiners of other kinds are part of the answer.
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def swarm(
    task: Annotated[str, Argument(help="What to do, in words.")],
    endpoint: Annotated[str, Option(metavar="URL", help="An OpenAI-compatible server, often ending in /v1.")],
    model: Annotated[str, Option(metavar="NAME", help="The orchestrator's model.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the trace, the answer and the chart.")],
    docs: Annotated[Path | None, Option(metavar="DIR", help="Text files that the agents may search.")] = None,
    subagent_endpoint: Annotated[str | None, Option(metavar="URL", help="If it differs.")] = None,
    subagent_model: Annotated[str | None, Option(metavar="NAME", help="If it differs.")] = None,
    calls: Annotated[str | None, Option(metavar="native|text", help="The form of tool calls.")] = None,
    budget: Annotated[int | None, Option(help="Critical steps for the episode.")] = None,
    subagent_limit: Annotated[int | None, Option(help="Steps for a subagent.")] = None,
    concurrency: Annotated[
        int | None, Option(metavar="N", help="The most requests at once. A busy server gets fewer anyway.")
    ] = None,
    max_tokens: Annotated[int | None, Option(help="Tokens in one reply.")] = None,
    timeout: Annotated[
        float | None, Option(help="Seconds for a subagent, or an orchestrator's step.")
    ] = None,
    temperature: Annotated[float | None, Option(help="The server's own if not given.")] = None,
    subagent_cap: Annotated[int | None, Option(help="Subagents at which r_parallel reaches 1.")] = None,
    expected: Annotated[str | None, Option(metavar="TEXT", help="The right answer, to score r_perf.")] = None,
) -> None:
    """Run an orchestrator and its subagents on a server's models. The key comes from OPENAI_API_KEY."""
    options = {name: x for name, x in locals().items() if x is not None and name != "docs"}

    from parl_lite.experiments import swarms
    from parl_lite.llm import document_search

    run = swarms.swarm(**options, tools=[document_search(docs)] if docs else [], progress=True)
    scores = run.scores
    print(CONTROLS.sub(lambda found: printable(found[0]), run.answer.replace("\r\n", "\n")))
    if run.ending != "answered":
        print(f"There is no whole answer: {run.ending}.")
    print("\n{critical_steps} critical steps of {total_steps}".format(**scores), end="; ")
    print("{finished} of {subagents} subagents finished".format(**scores))
    r_perf = "unknown without --expected" if scores["r_perf"] is None else f"{scores['r_perf']:.3f}"
    print(f"r_parallel {scores['r_parallel']:.3f}, r_finish {scores['r_finish']:.3f}, r_perf {r_perf}")
    print(f"Chart: {out / swarms.CHART}")
