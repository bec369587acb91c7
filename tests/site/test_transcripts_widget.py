"""The transcripts on their built page, where there is no kernel."""

import pytest
from playwright.sync_api import expect

from parl_lite.seeding import seeded
from parl_lite.worlds.multihop.world import MultihopWorld

pytestmark = pytest.mark.slow


@pytest.fixture
def show(site, visit):
    def open_widget(**screen):
        page = visit((site / "notebooks" / "writing_subtasks.html").as_uri(), **screen)
        page.locator(".transcript").wait_for()
        return page.locator(".parl-widget")

    return open_widget


def test_the_marked_tokens_are_those_in_the_loss(show):
    widget, world = show(), MultihopWorld()
    pretrained = world.build_policy()
    with seeded(0, 1, held_out=True):
        before_rl = world.rollout(pretrained, world.sample_tasks(2))
    assert before_rl.subagents.any()
    for row, (tokens, mask) in enumerate(zip(before_rl.actions, before_rl.mask, strict=True)):
        widget.get_by_label("task").select_option(index=row)
        expect(widget.locator(".transcript > div").first).to_contain_text(
            world.vocabulary.decode(tokens[:5].tolist())
        )
        expect(widget.locator(".subagent")).to_have_count(int(before_rl.subagents[row]))
        marked = widget.locator(".transcript mark").all_inner_texts()
        assert " ".join(marked) == world.vocabulary.decode(tokens[mask].tolist())


@pytest.mark.parametrize(("width", "theme"), [(1280, "light"), (360, "dark")])
def test_each_reward_ends_in_its_own_way_and_the_text_is_legible(show, assert_legible, width, theme):
    widget = show(width=width, theme=theme)
    widget.get_by_role("slider", name="after update").press("End")
    expect(widget.locator(".verdict")).to_contain_text("Subagents: 0")
    widget.get_by_label("reward").select_option(label="parl")
    expect(widget.locator(".subagent").first).to_be_visible()
    widget.get_by_label("reward").select_option(label="instantiation-only")
    expect(widget.locator(".transcript")).to_contain_text("stopped with no answer")
    assert_legible(widget, width, theme)
