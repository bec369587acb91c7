"""What the language recording keeps beside its curves: transcripts, and one episode over a real server.

Their questions were fixed before the recorded runs, and no episode is picked from among several.
"""

import runpy
import shutil
import tempfile
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from parl_lite import Run, swarm
from parl_lite.seeding import seeded
from parl_lite.worlds.language import chats, tasks
from parl_lite.worlds.reading.squad import Article
from tools.chapters import ROOT
from tools.real_server import real_server

PARAGRAPHS = [  # made up
    "Skerry Point is a headland of black rock. After three wrecks in a winter, a lighthouse was built on the "
    "point in 1874. Its tower is 31 metres tall, and its first keeper was a retired pilot.",
    "A ferry has called at the island since 1952. It sails from Northquay twice a day in summer, and the "
    "crossing takes forty minutes. The island's only school closed in 1988.",
]
ONE = ["When was the lighthouse built?"]
SEVERAL = [
    "How tall is the tower?",
    "Where does the ferry sail from?",
    "When did the school close?",
    "How long does the crossing take?",
]
CAPITALS = [f"What is the capital of {country}?" for country in ("France", "Japan", "Egypt", "Peru")]


def record_examples(runs: list[Run], folder: Path) -> None:
    """By the staged reward's seed of median F1."""
    staged = sorted((run for run in runs if run.label == "parl"), key=lambda run: run.eval["f1"])
    median = staged[len(staged) // 2]
    transcripts(median).assign(seed=median.config["seed"]).to_csv(folder / "transcripts.csv", index=False)
    served(median, folder)


def transcripts(run: Any) -> pd.DataFrame:
    world, rows = copy(run.world), []
    world.articles = [Article(PARAGRAPHS)]
    for when, policy in {"before": run.world.build_policy(), "after": run.policy}.items():
        play = partial(world.rollout_fun, prefix_list=[tasks.prompt(ONE), tasks.prompt(SEVERAL)])
        with seeded(0, 0, held_out=True):
            records = chats.sample(policy, play, 2)[1]
        for family, record in zip(world.families, records, strict=True):
            rows.append(
                {"when": when, "family": family, "text": policy.tokenizer.decode(record.segments[-1].tokens)}
            )
    return pd.DataFrame(rows)


def served(run: Run, folder: Path) -> None:
    settings = {"subagent_model": run.config["model"], "calls": "text", "temperature": 0, "max_tokens": 128}
    with tempfile.TemporaryDirectory() as scratch, real_server(Path(scratch, "log")) as endpoint:
        task, model = tasks.prompt(CAPITALS), str(Path(scratch, "merged"))
        merge = runpy.run_path(str(ROOT / "examples" / "merge_adapter.py"))["merge"]
        merge(f"{run.folder}/adapter", model)
        for out in ("loading", "timed"):  # the first only has the server load the models
            swarm(task, endpoint=endpoint, model=model, out=Path(scratch, out), budget=3, **settings)
        for name in ("trace.jsonl", "transcript.jsonl"):
            shutil.copy(Path(scratch, "timed", name), folder)
