"""The habits of real servers, each acted by a stand-in."""

import json
import threading
import time
from itertools import pairwise

import pytest

from parl_lite.llm import native_form
from parl_lite.llm.chat import Call
from parl_lite.llm.episode import ASSIGN, CREATE
from tools.stand_in import Raw, completion, delegation

TEN = [f"job {i}" for i in range(10)]
CREATED = completion(None, ("create_subagent", {"name": "a", "system_prompt": "Help."}))
ARGUMENTS = {"agent": "a", "prompt": "x"}
AS_JSON = json.dumps(ARGUMENTS)
CALL = json.dumps({"name": "assign_task", "arguments": ARGUMENTS})


class Narrow:
    """A server that works on `most` requests at once, and refuses any more."""

    def __init__(self, most, status=429, seconds=0.2):
        self.most, self.status, self.seconds = most, status, seconds
        self.lock, self.running, self.peak, self.refused = threading.Lock(), 0, 0, 0

    def __call__(self, request):
        with self.lock:
            if self.running == self.most:
                self.refused += 1
                return Raw({"error": {"message": "too many requests"}}, self.status)
            self.running += 1
            self.peak = max(self.peak, self.running)
        time.sleep(self.seconds)
        with self.lock:
            self.running -= 1
        return completion("done")

    def team(self, jobs=TEN):
        return {"task": [delegation(*jobs), completion("done")]} | {job: [self] for job in jobs}


@pytest.mark.parametrize(("most", "status", "seconds"), [(3, 429, 2), (1, 503, 0.2)])
def test_all_finish_on_a_server_that_takes_few_at_once(run, most, status, seconds):
    server = Narrow(most, status, seconds)
    assert "10 of 10 subagents finished" in run(server.team()).stdout and server.refused


def test_a_status_that_is_only_in_the_body_counts(run):
    busy = Raw({"error": {"message": "slow down", "code": 429}})
    assert run({"task": [busy, completion("done")]}).stdout.startswith("done")


def test_a_bare_call_with_a_brace_missing_is_no_answer():
    assert native_form.calls_in_text(CALL[:-1], [ASSIGN])[1][0].fault


def test_concurrency_is_a_ceiling_and_waiting_in_line_is_not_timed(run):
    """The last to start has waited for longer than the timeout."""
    server = Narrow(100, seconds=0.5)
    result = run(server.team([f"job {i}" for i in range(20)]), "--concurrency", 2, "--timeout", 4)
    assert "20 of 20 subagents finished" in result.stdout and server.peak == 2


def test_a_server_that_takes_all_gets_all_at_once(run):
    everyone = threading.Barrier(10, timeout=60)
    replies = {job: [lambda _: completion(f"{everyone.wait()}.")] for job in TEN}
    assert "10 of 10" in run({"task": [delegation(*TEN), completion("done")], **replies}).stdout


@pytest.mark.parametrize(
    ("code", "wait", "tries"), [("busy", "0.01", 8), ("insufficient_quota", "0.01", 1), ("busy", "900", 1)]
)
def test_a_server_that_never_relents_is_given_up(run, code, wait, tries):
    result = run({"task": [Raw({"error": {"code": code}}, 429, {"Retry-After": wait})]})
    assert result.returncode == 2 and "answered 429" in result.stderr and len(result.requests) == tries


@pytest.mark.parametrize("calls", ["native", "text"])
@pytest.mark.parametrize(
    ("content", "answer"),
    [
        ('Let me think… assign_task("a", "x")</think>It is 4.', "It is 4."),
        (f'Perhaps:\nassign_task("a", "x")\n<tool_call>{CALL}</tool_call>\n</think>\n\nIt is 4.', "It is 4."),
        ("hmm</think>more</think>It is 4.", "It is 4."),
        ("<thinking>hmm</thinking>It is 4.", "It is 4."),
        (
            "<|channel|>analysis<|message|>hmm<|end|><|start|>assistant<|channel|>final<|message|>It is 4.",
            "It is 4.",
        ),
        ("It ends with `</think>`.", "It ends with `</think>`."),
        ("◁think▷hmm◁/think▷It is 4.", "It is 4."),
        ([{"type": "reasoning", "text": "hmm"}, {"type": "text", "text": "It is 4."}], "It is 4."),
        ("It goes between <think> and </think>.", "It goes between <think> and </think>."),
    ],
)
def test_thinking_is_no_part_of_the_reply(run, tmp_path, summary, calls, content, answer):
    run({"task": [completion(content)]}, "--calls", calls)
    assert (tmp_path / "out" / "answer.txt").read_text() == answer + "\n"
    assert summary(tmp_path / "out")["scores"]["calls"] == 0


def thinking(reply, field):
    reply = json.loads(json.dumps(reply))
    reply["choices"][0]["message"][field] = "a plan"
    return reply


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize(
    ("calls", "first"), [("native", CREATED), ("text", completion('create_subagent("a", "b")'))]
)
def test_reasoning_is_sent_back(run, field, calls, first):
    result = run({"task": [thinking(first, field), completion("done")]}, "--calls", calls)
    assert result.requests[-1]["messages"][2][field] == "a plan"


def test_reasoning_is_kept_from_a_server_that_refuses_it(run):
    def strict(request):
        return (
            Raw("property 'reasoning' is unsupported", 400)
            if "a plan" in str(request)
            else completion("done")
        )

    assert run({"task": [thinking(CREATED, "reasoning"), strict]}).stdout.startswith("done")


LEFT_IN_CONTENT = {
    "hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "no closing tag": f"<tool_call>{CALL}",
    "text": f"<tool_call>{json.dumps({'name': 'assign_task', 'arguments': AS_JSON})}</tool_call>",
    "qwen coder": "<tool_call>\n<function=assign_task>\n<parameter=agent>\na\n</parameter>\n"
    "<parameter=prompt>\nx\n</parameter>\n</function>\n</tool_call>",
    "glm": "<tool_call>assign_task\n<arg_key>agent</arg_key>\n<arg_value>a</arg_value>"
    "<arg_key>prompt</arg_key><arg_value>x</arg_value></tool_call>",
    "mistral": f"[TOOL_CALLS] [{CALL}]",
    "newer mistral": f"[TOOL_CALLS]assign_task[ARGS]{AS_JSON}",
    "kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.assign_task:0"
    f"<|tool_call_argument_begin|>{AS_JSON}<|tool_call_end|><|tool_calls_section_end|>",
    "llama": "<|python_tag|>" + CALL.replace("arguments", "parameters"),
    "llama's function": f"<function=assign_task>{AS_JSON}</function>",
    "deepseek": "<|tool_calls_begin|><|tool_call_begin|>function<|tool_sep|>".translate(
        {124: 0xFF5C, 95: 0x2581}
    )
    + f"assign_task\n```json\n{AS_JSON}\n```",
    "gpt-oss": f"<|channel|>commentary to=functions.assign_task <|constrain|>json"
    f"<|message|>{AS_JSON}<|call|>",
    "minimax": '<minimax:tool_call><invoke name="assign_task"><parameter name="agent">a</parameter>'
    '<parameter name="prompt">x</parameter></invoke></minimax:tool_call>',
    "gemma": '```tool_code\nprint(assign_task(agent="a", prompt="x"))\n```',
    "bare": CALL,
    "fenced": f"```json\n{CALL}\n```",
    "python": '[assign_task(agent="a", prompt="x")]',
}


@pytest.mark.parametrize("written", LEFT_IN_CONTENT.values(), ids=LEFT_IN_CONTENT)
def test_each_models_calls_are_read(written):
    for times in (1, 2):
        text = "I will ask.\n" + "\n".join([written] * times)
        assert (
            native_form.calls_in_text(text, [CREATE, ASSIGN])[1] == [Call("assign_task", ARGUMENTS)] * times
        )


@pytest.mark.parametrize(
    "answer",
    [
        "Hermes puts each call in a <tool_call> tag.",
        'Like so: `<tool_call>{"name": "weather", "arguments": {}}</tool_call>`',
        '{"name": "Lima", "parameters": {"altitude": 150}}',
        'assign_task("a", "x") starts a subagent.',
    ],
)
def test_an_answer_about_calls_stays_an_answer(answer):
    assert native_form.calls_in_text(answer, [CREATE, ASSIGN]) == (answer, [])


@pytest.mark.parametrize("calls", ["native", "text"])
def test_a_call_left_in_content_runs_and_is_never_the_answer(run, calls):
    broken = completion('<tool_call>{"name": "assign_task", "arguments": {"agent": </tool_call>')
    first = CREATED if calls == "native" else completion('create_subagent("a", "Help.")')
    left = completion(f"Asking.\n<tool_call>{CALL}</tool_call>")
    result = run(
        {"task": [first, broken, left, completion("4")], "x": [completion("four")]}, "--calls", calls
    )
    assert result.stdout.startswith("4\n") and "1 of 1 subagents finished" in result.stdout
    *_, error, asked, heard = result.requests[-1]["messages"]
    assert "valid JSON" in error["content"] and heard["content"] == "four"
    if calls == "native":
        assert asked["content"] == "Asking." and asked["tool_calls"][0]["id"] == heard["tool_call_id"]


def test_no_user_speaks_straight_after_a_tool_even_on_the_last_step(run, tmp_path):
    def strict(reply):
        def answer(request):
            roles = [x["role"] for x in request["messages"]]
            return (
                Raw("Unexpected role 'user' after role 'tool'", 400)
                if ("tool", "user") in pairwise(roles)
                else reply
            )

        return answer

    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.txt").write_text("four")
    search = completion(None, ("search", {"query": "four"}))
    replies = {"task": [delegation("a"), strict(completion("4"))], "a": [search, strict(completion("four"))]}
    result = run(replies, "--budget", 5, "--docs", tmp_path / "docs")
    assert result.stdout.startswith("4\n") and "1 of 1 subagents finished" in result.stdout
    assert result.told[-1] == "four\n\nGive your answer now."


def test_a_server_with_no_system_role_gets_it_with_the_task(run):
    def strict(request):
        first = request["messages"][0]
        return (
            Raw("System role not supported", 400)
            if first["role"] == "system"
            else completion(first["content"][:11])
        )

    assert run({"task": [strict]}, "--calls", "text").stdout.startswith("Do the task")


@pytest.mark.parametrize("usage", [{}, {"usage": None}], ids=["with usage", "with none"])
def test_a_server_that_drops_tools_is_noticed_and_they_are_given_in_text(run, usage):
    def model(request):
        if "assign_task(agent, prompt)" not in request["messages"][0]["content"]:
            return completion("I have no tools.") | usage
        first = len(request["messages"]) == 2
        return completion('create_subagent("h", "Help.")\nassign_task("h", "a")' if first else "done") | usage

    result = run({"task": [model], "a": [completion("b")]}, reads_tools=False)
    assert result.stdout.startswith("done") and "1 of 1 subagents finished" in result.stdout
    assert "so calls will be text" in result.stderr


def test_the_subagents_model_is_checked_by_itself_and_once(run, tmp_path):
    def model(request):
        return completion("told" if "search(query)" in request["messages"][0]["content"] else "not told")

    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.txt").write_text("four")
    replies = {"task": [delegation(*TEN), completion("done")]} | {job: [model] for job in TEN}
    result = run(replies, "--docs", tmp_path / "docs", "--subagent-model", "small", reads_tools=False)
    assert result.told[1:] == ["told"] * 10 and len(result.probes) == 1


def test_a_model_that_chooses_to_answer_alone_keeps_its_answer(run):
    result = run({"task": [completion("Lima"), completion("asked again")]})
    assert result.stdout.startswith("Lima") and "text" not in result.stderr and len(result.requests) == 1
