"""Players with no specialists: one network alone, and a linear classifier of the text."""

import warnings
from copy import deepcopy
from functools import lru_cache

import torch
from torch import Tensor

from parl_lite.episodes import Episodes, Tasks, without_decisions
from parl_lite.support.errors import missing_extra
from parl_lite.worlds.columns.corpus import Corpus, pieces
from parl_lite.worlds.columns.episode import outcome, timing
from parl_lite.worlds.columns.network import CELLS_A_STEP, MOST_STEPS, Annotator
from parl_lite.worlds.columns.policy import by_table
from parl_lite.worlds.columns.split import Part


def alone(network: Annotator, budget: int, tasks: Tasks) -> Episodes:
    """It takes as many steps as it may."""
    exists, steps = tasks["columns"] >= 0, min(budget, MOST_STEPS)
    log_probs = deepcopy(network).to(exists.device)(tasks["cells"][exists][:, : steps * CELLS_A_STEP])
    return _answer(tasks, by_table(log_probs.argmax(-1), exists), steps * exists)


def tfidf(corpus: Corpus, part: Part, tasks: Tasks) -> Episodes:
    """It has no budget and reads every cell, for which it is charged at the others' pace."""
    columns = tasks["columns"]
    labels, lengths = (x.to(columns.device)[columns] for x in (_classify(corpus, part), corpus.lengths))
    return _answer(tasks, labels, (lengths / CELLS_A_STEP).ceil().long() * (columns >= 0))


@lru_cache(maxsize=32)
def _classify(corpus: Corpus, part: Part) -> Tensor:
    """A label for every column, from a linear support vector machine that has seen those of `part`."""
    try:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import LinearSVC
    except ModuleNotFoundError as error:
        raise missing_extra("the tfidf baseline needs", error, "models") from error

    gold = corpus.gold[list(part)]
    if len(gold.unique()) == 1:
        return gold[:1].expand_as(corpus.gold)
    texts = [[piece for cell in column.cells for piece in pieces(cell)] for column in corpus.columns]
    model = make_pipeline(TfidfVectorizer(analyzer=list, sublinear_tf=True), LinearSVC(C=10, random_state=0))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # many labels have one column
        return torch.from_numpy(model.fit([texts[i] for i in part], gold.numpy()).predict(texts))


def _answer(tasks: Tasks, label: Tensor, steps: Tensor) -> Episodes:
    nobody = torch.zeros_like(steps, dtype=torch.bool)[..., None]
    return without_decisions(**outcome(tasks, label, nobody, timing(steps, nobody, int(steps.max()), True)))
