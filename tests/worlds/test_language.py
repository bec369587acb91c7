"""The language world's parts, with the real tokenizer and reader, and a tiny model of the real one's kind."""

import csv
import hashlib
import json
import runpy
from functools import partial
from itertools import chain, combinations

import pytest
import torch
import transformers

from parl_lite import train
from parl_lite.experiments.plan import make_plan
from parl_lite.llm.chat import Conversation
from parl_lite.seeding import seeded
from parl_lite.worlds.language import LanguageSettings, chats, splits, tasks
from parl_lite.worlds.language.policy import Segment, generate_tokens, score_tokens
from parl_lite.worlds.reading import squad
from parl_lite.worlds.reading.squad import Article, Question

slow = pytest.mark.slow


def tiny(vocabulary):
    torch.manual_seed(0)
    sizes = dict(hidden_size=16, intermediate_size=16, num_attention_heads=4, num_key_value_heads=2)
    config = transformers.LlamaConfig(
        vocab_size=vocabulary, num_hidden_layers=2, initializer_range=0.3, **sizes
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(LanguageSettings().model)
    for part in (tokenizer, tiny(len(tokenizer))):
        part.save_pretrained(folder)
    quick = dict(
        warm_steps=2, well_formed=0, max_tokens=5, several=2, steps=2, tasks=2, group_size=2, eval_tasks=2
    )
    return dict(world="language", model=str(folder), device="cpu", **quick)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("parl_lite.worlds.language.world.cache_folder", lambda: tmp_path / "cache")


def plainly(model, tokens):
    return model(torch.tensor([tokens])).logits[0].div(0.7).log_softmax(-1)


def test_scores_and_their_gradients_are_those_of_a_plain_pass(device):
    model = tiny(9)
    segments = [
        Segment((1, 2, 3, 4, 5, 6), (3, 5)),
        Segment((1, 2, 3, 7, 8), (4,)),
        Segment((1, 2, 3, 4), (3,)),
    ]
    tables = [plainly(model, x.tokens)[[i - 1 for i in x.written]] for x in segments]
    wanted = torch.cat(
        [t[range(len(t)), [x.tokens[i] for i in x.written]] for t, x in zip(tables, segments, strict=True)]
    )
    gradients = torch.autograd.grad(wanted.sum(), list(model.parameters()))

    scores = score_tokens(model.to(device), segments + segments, 0.7)
    found, entropy = (torch.cat(x) for x in zip(*scores.values(), strict=True))
    close = partial(torch.testing.assert_close, check_device=False, atol=1e-4, rtol=1e-4)
    close(found, wanted)
    close(entropy, torch.distributions.Categorical(logits=torch.cat(tables)).entropy())
    close(torch.autograd.grad(found.sum(), list(model.parameters())), gradients)


def test_writing_in_a_batch_draws_from_each_prompts_own_distribution(device):
    model, prompts = tiny(5), [(1, 2, 3, 4, 1, 1)] * 6 + [(1, 2, 4), (1, 2, 3, 2)] + [(3, 3)] * 600
    replies = generate_tokens(tiny(5).to(device), prompts, 0.7, stop=0, most=6)
    for prompt, reply in zip(prompts[:20], replies, strict=False):
        tokens, log_probs = zip(*reply, strict=True)
        table = plainly(model, prompt + tokens)[len(prompt) - 1 :]
        assert log_probs == pytest.approx(table[range(len(tokens)), tokens].tolist(), abs=1e-4)
        assert 0 not in tokens[:-1] and (tokens[-1] == 0 or len(tokens) == 6)
    shares = torch.tensor([reply[0][0] for reply in replies[8:]]).bincount(minlength=5) / 600
    torch.testing.assert_close(shares, plainly(model, (3, 3))[-1].exp(), atol=0.08, rtol=0)


def test_a_turn_joins_the_context_that_it_continues():
    record = chats.Record()
    for prompt, reply in [((1, 2), (3,)), ((1, 2, 3, 4), (5, 6)), ((1, 9), (7,))]:
        record.add(prompt, reply)
    assert record.segments == [Segment((1, 2, 3, 4, 5, 6), (2, 4, 5)), Segment((1, 9, 7), (2,))]


@pytest.mark.parametrize(
    ("answer", "f1"),
    [("1874\nOslo", 1), ("1. in 1874\n\n2) Oslo\nmore", 5 / 6), ("Oslo\n1874", 0), ("1874", 0.5), ("", 0)],
)
def test_the_score_by_hand(answer, f1):
    assert tasks.mean_f1(answer, [Question("", (x,), "") for x in ("1874", "Oslo")]) == pytest.approx(f1)


@pytest.mark.parametrize(("numbered", "first", "second"), [(True, "1. ", "2. "), (False, "", "")])
def test_the_calls_are_numbered_just_when_the_questions_are(tmp_path, numbered, first, second):
    world = world_of(as_table(tmp_path, rows(4)), several=2, numbered=numbered)
    drawn = {"questions": torch.tensor([[0, 1]])}
    (prompt,), ((one, two),) = world.prompts_of(drawn), world.questions_of(drawn)
    assert prompt.splitlines()[:2] == [first + one.text, second + two.text]
    calls = tasks.alone(Conversation("", prompt, [])).splitlines()[1:]
    assert calls == [f'{first}search("{one.text}")', f'{second}search("{two.text}")']


def rows(
    count, articles=1, paragraphs=1, padding=" according to the harbour master's own report of that year"
):
    """Made-up questions, dealt in turn to the paragraphs, and those to the articles."""
    return [
        {
            "title": f"Harbour {n % paragraphs % articles}",
            "context": f"Pier {n % paragraphs}, “the old one”, has boats.",
            "question": f"Who owned boat {n}{padding}?",
            "answer": f"Zoë {n}{padding}",
        }
        for n in range(count)
    ]


def as_table(folder, rows, name="questions.csv", encoding="utf-8", delimiter=","):
    with (folder / name).open("w", encoding=encoding, newline="") as file:
        if name.endswith("jsonl"):
            file.writelines(json.dumps(row) + "\n\n" for row in rows)
        else:
            writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
            writer.writeheader()
            writer.writerows(rows)
    return folder / name


def as_squad(folder, rows):
    def entry(title, context, question, answer):
        qas = [{"question": question, "answers": [{"text": answer}]}]
        return {"title": title, "paragraphs": [{"context": context, "qas": qas}]}

    (folder / "questions.json").write_text(json.dumps({"data": [entry(**row) for row in rows]}))
    return folder / "questions.json"


def world_of(data, **settings):
    return make_plan({"world": "language", "data": str(data), "device": "cpu"} | settings).world


@pytest.mark.parametrize(
    "form", [("a.csv",), ("a.CSV", "cp1252", ";"), ("a.tsv", "utf-16", "\t"), ("a.jsonl",)], ids=str
)
def test_a_table_holds_what_squads_format_does(tmp_path, form):
    data = rows(6, articles=2, paragraphs=3)
    data[1]["answer"] = data[2]["question"] = ""
    assert squad.load(as_table(tmp_path, data, *form)) == squad.load(as_squad(tmp_path, data))


def test_a_row_needs_no_title_and_may_have_several_answers(tmp_path):
    data = [
        {"Question": "When?", "Answer": [1874, "in 1874"], "Context": "In 1874.", "id": 7},
        {"question": "Where?", "answer": "Oslo", "context": "In Oslo."},
    ]
    assert squad.load(as_table(tmp_path, data, "a.jsonl"))[0] == [
        Article(["In 1874."], [Question("When?", ("1874", "in 1874"), "In 1874.")]),
        Article(["In Oslo."], [Question("Where?", ("Oslo",), "In Oslo.")]),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "question,answer\nWho?,Zoe\n", "needs a header row with question, answer and context"),
        ("a.csv", "question,answer,context\nWho?,Zoe,Zoe did.\nWhen?,1874,\n", "line 3 has no context"),
        ("a.csv", "question,answer,context\nWho?,Zoe,Zoe, did.\n", "line 2 has more cells than headings"),
        ("a.jsonl", '\n{"question": "Who?", "context": "Zoe did."}', "line 2, answer: field required"),
        ("a.jsonl", '{"question": "Who?",\n', "line 1: not a JSON object"),
        ("a.txt", "question,answer,context\n", "must end in .csv, .tsv or .jsonl"),
        (
            "a.csv",
            'question,answer,context\nWhen?,1874,"In 1874.\nWhere?,Oslo,In Oslo.\n',
            "line 2.*stray quot",
        ),
    ],
    ids=range(7),
)
def test_a_bad_table_is_refused_with_the_place(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=cause):
        squad.load(tmp_path / name)


@pytest.mark.parametrize(
    ("count", "articles", "paragraphs", "unit"),
    [(12, 2, 4, "article"), (12, 1, 3, "paragraph"), (12, 1, 1, "question"), (8, 3, 3, "question")],
)
def test_a_small_file_is_split_by_the_largest_unit_that_gives_enough(
    tmp_path, count, articles, paragraphs, unit
):
    data = rows(count, articles, paragraphs)
    world = world_of(as_squad(tmp_path, data))
    training, validation, held_out = world.parts
    assert world._split.facts["split_by"] == unit
    assert not validation and len(training) >= len(held_out) >= 4
    assert sorted(x.text for x in training + held_out) == sorted(row["question"] for row in data)
    column = {"article": "title", "paragraph": "context", "question": "question"}[unit]
    unit_of = {row["question"]: row[column] for row in data}
    assert {unit_of[x.text] for x in training}.isdisjoint(unit_of[x.text] for x in held_out)
    for is_held_out, part in ((False, training), (True, held_out)):
        assert {x for task in world.questions_of(world.draw_tasks(200, is_held_out)) for x in task} == {*part}


def test_validation_comes_out_of_training_and_leaves_the_held_out_questions_alone(tmp_path):
    data = as_table(tmp_path, rows(24, articles=2, paragraphs=6))
    plain, tuning = (world_of(data, validation=x).parts for x in (False, True))
    assert tuning.held_out == plain.held_out and len(tuning.validation) >= 4
    assert sorted(map(repr, tuning.training + tuning.validation)) == sorted(map(repr, plain.training))


def test_a_repeated_question_is_one_question_with_all_its_answers(tmp_path):
    data = rows(40, articles=8, paragraphs=8, padding=", the “Tern”")
    retyped = {"title": "Copy", "context": "Copied.", "answer": "Ann"}
    again = [retyped | {"question": f'WHO owned\nboat {n} the "Tern"'} for n in range(40)]
    parts, facts, _ = world_of(as_table(tmp_path, data + again))._split
    assert facts[splits.REPEATED] == sum(map(len, parts)) == 40
    assert all(x.answers[1:] == ("Ann",) for part in parts for x in part)


def test_a_large_file_gives_its_short_questions_and_counts_the_rest(tmp_path):
    long = [*rows(5), rows(1, padding=" very" * 100)[0]]
    data = as_squad(tmp_path, rows(24, articles=6, paragraphs=6, padding="") + long)
    for keep_long, kept, left_out in ((False, 24, 6), (True, 29, 1)):
        parts, facts, _ = world_of(data, keep_long=keep_long)._split
        assert (sum(map(len, parts)), facts[splits.TOO_LONG]) == (kept, left_out)


@pytest.mark.parametrize(
    ("data", "settings", "cause"),
    [
        (rows(7), {}, "has 7 different question.* needs 8"),
        (rows(11), {"validation": True}, "needs 12"),
        (rows(12, 2, 2), {"validation": True}, "needs 8 questions beside the 6 that are held out"),
        (rows(3) * 4, {}, "has 3 different.* repeated questions merged: 9"),
        (rows(9, padding=" very" * 100), {}, "being long: 9 .a question may have 400 characters"),
    ],
    ids=range(5),
)
def test_too_small_a_file_is_told_how_many_it_needs(tmp_path, data, settings, cause):
    with pytest.raises(ValueError, match=cause):
        world_of(as_table(tmp_path, data), **settings).draw_tasks(1, False)


@slow
def test_xquads_split_stays_as_recorded():
    parts = make_plan({"world": "language"}).world.parts
    assert list(map(len, parts)) == [265, 79, 140]
    assert hashlib.sha256(repr(list(parts)).encode()).hexdigest().startswith("e2bb6ff833e2b77f")


@slow
def test_a_small_file_trains_and_resumes_with_room_for_its_longest_replies(small, tmp_path):
    data = rows(12)
    data[3]["question"] = 'Which "boat"\nwas it, ' + "of all those in C:\\harbour, " * 10
    settings = small | {"data": str(as_table(tmp_path, data)), "steps": 1}
    world = train(**settings, out=tmp_path / "run").world
    facts = json.loads((tmp_path / "run" / "summary.json").read_text())["provenance"]
    assert (facts["training_questions"], facts["held_out_questions"], facts["split_by"]) == (8, 4, "question")

    policy = train(out=tmp_path / "run", resume=True).policy
    prompts = [tasks.prompt([x.text for x in pair]) for pair in combinations(chain(*world.parts), 2)]
    play = partial(world.rollout_fun, prefix_list=prompts)
    outcomes, _ = chats.follow([tasks.delegating] * len(prompts), play)
    assert chats.well_formed(outcomes) == 1
    calls = [policy.tokenizer.encode(tasks.delegating(Conversation("", x, []))) for x in prompts]
    assert 100 < max(map(len, calls)) < policy.max_tokens == facts["max_tokens_raised_to"]

    world_of(**settings | {"validation": True}).build_policy()  # must not have seen the validation questions
    assert len(list((tmp_path / "cache").glob("*.pt"))) == 2


@slow
def test_no_article_is_in_two_parts(small):
    def articles(world, held_out):
        asked = {x.paragraph for task in world.questions_of(world.draw_tasks(3000, held_out)) for x in task}
        return {i for i, article in enumerate(world.articles) if asked & set(article.paragraphs)}

    world, tuning = (make_plan(small | {"validation": x}).world for x in (False, True))
    parts = articles(world, False), articles(tuning, True), articles(world, True)
    assert list(map(len, parts)) == [24, 8, 16] and len(set.union(*parts)) == 48


@slow
def test_only_the_orchestrators_own_tokens_are_scored(small):
    world = make_plan(small).world
    policy, asked = world.build_policy(), world.parts.training[:2]
    play = partial(world.rollout_fun, prefix_list=[tasks.prompt([x.text for x in asked])])
    (outcome,), (record,) = chats.follow([tasks.delegating], play, policy)
    ((tokens, written),) = record.segments
    own, rest = (
        policy.tokenizer.decode([x for i, x in enumerate(tokens) if (i in written) == side])
        for side in (True, False)
    )
    calls = "".join(f'\n{i}. assign_task("reader", "{x.text}")' for i, x in enumerate(asked, 1))
    first = f'Several questions.\ncreate_subagent("reader", "Be brief."){calls}'
    assert own == f"{first}<|im_end|>{outcome.answer}<|im_end|>"
    assert f"Created.\n{outcome.answer}\n" in rest
    assert policy.score_segments([record.segments])[0].shape == (1, len(written))


@slow
def test_a_rollout_like_aprs_learns_from_its_children_too(small, root):
    world = runpy.run_path(root / "examples" / "apr_rollout.py")["Spawning"]
    plan = make_plan(small | {"world": world, "budget": 5})
    policy, batches = plan.world.build_policy(), []

    def generate(prompts):
        """In place of the tiny model, which never makes a call."""
        batches.append(len(prompts))
        first = ["Answer th" in (x := policy.tokenizer.decode(p)) and "Created" not in x for p in prompts]
        texts = [
            'create_subagent("a", "b")\nassign_task("a", "c")\nassign_task("a", "d")' if x else "e"
            for x in first
        ]
        return [[(x, 0.0) for x in policy.tokenizer.encode(text + "<|im_end|>")] for text in texts]

    policy.generate = generate
    episodes = plan.world.rollout(policy, plan.world.draw_tasks(3, False))
    assert (
        batches == [3, 6, 3]
        and episodes.finished.tolist() == [2] * 3
        and episodes.critical_steps.tolist() == [3] * 3
    )
    assert sum("system\nb\n" in policy.tokenizer.decode(x.tokens) for x in episodes.observations[0]) == 2
    assert policy.score(episodes)[0].shape == episodes.mask.shape
    # The calls and both children's replies are of the first stage, and the answer, "e" and its end, is not.
    assert episodes.main_steps.shape[1] == 2
    assert episodes.decision_stages.tolist() == [[0] * (episodes.mask.shape[1] - 2) + [1, 1]] * 3


@slow
def test_a_seed_repeats_with_or_without_the_cache_and_its_folder_opens_again(
    small, tmp_path, errands, assert_same_run
):
    errands.write_text("def wordy(episodes, progress): return episodes.log_probs.sum(1)")
    settings = small | {"reward": f"{errands}:wordy"}
    first = train(**settings, out=tmp_path / "first")
    train(**settings, out=tmp_path / "second")
    assert_same_run(tmp_path / "first", tmp_path / "second")
    again = train(out=tmp_path / "first", resume=True).policy.adapter()
    torch.testing.assert_close(again, first.policy.adapter(), rtol=0, atol=0)
    with seeded(0, 0):
        assert not any(x.equal(again[name]) for name, x in first.world.build_policy().adapter().items())


@slow
def test_in_16_bits_the_first_ratios_are_1_and_the_adapter_keeps_32(small, device):
    run = train(**small | {"dtype": "bfloat16", "device": device, "steps": 1, "alpha": 0.999, "beta": 1.001})
    assert run.metrics[0]["clip_fraction"] == 0
    dtypes = {(x.requires_grad, x.dtype) for x in run.policy.parameters()}
    assert dtypes == {(True, torch.float32), (False, torch.bfloat16)}


@slow
def test_what_cannot_work_is_named(small, tmp_path, monkeypatch):
    monkeypatch.setattr("parl_lite.worlds.language.world.MOST_ROUNDS", 1)
    with pytest.raises(ValueError, match="only 0% of calls well formed"):
        train(**small | {"well_formed": 0.95})
    with pytest.raises(ValueError, match="cannot load the model"):
        train(**small | {"model": str(tmp_path)})
