"""The language world's parts, with the real tokenizer and reader, and a tiny model of the real one's kind."""

import runpy
from functools import partial

import pytest
import torch
import transformers

from parl_lite import train
from parl_lite.experiments.plan import make_plan
from parl_lite.seeding import seeded
from parl_lite.worlds.language import LanguageSettings, chats, tasks
from parl_lite.worlds.language.policy import Segment, generate_tokens, score_tokens
from parl_lite.worlds.reading.squad import Question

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
