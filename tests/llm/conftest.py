import json

import pytest

from parl_lite.llm.server import PROBE_TOKENS
from tools.stand_in import completion, stand_in


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in ("API_KEY", "SUBAGENT_API_KEY", "CUSTOM_HEADERS", "ORG_ID", "PROJECT_ID"):
        monkeypatch.delenv(f"OPENAI_{name}", raising=False)


@pytest.fixture
def run(cli, tmp_path):
    """`parl-lite swarm` over a stand-in. Each prompt has its replies, in order, and the last repeats.

    The result has the `requests`, the `probes` for whether tools are read, and what `main` was `told`.
    """

    def run(replies, *options, reads_tools=True):
        requests, probes = [], []

        def answer(request):
            if request.get("max_tokens") == PROBE_TOKENS:
                probes.append(request)
                reply = completion("a probe")
            else:
                requests.append(request)
                task = next(x["content"] for x in request["messages"] if x["role"] == "user")
                own = replies[task.rpartition("\n")[2]]
                reply = own.pop(0) if len(own) > 1 else own[0]
                reply = reply(request) if callable(reply) else reply
            if isinstance(reply, dict) and reply["usage"]:
                prompt = json.dumps([request["messages"], reads_tools and request.get("tools", False)])
                reply = reply | {"usage": reply["usage"] | {"prompt_tokens": len(prompt) // 4}}
            return reply

        with stand_in(answer) as endpoint:
            options = [str(x).replace("ENDPOINT", endpoint) for x in options]
            result = cli(
                "swarm", "task", "--endpoint", endpoint, "--model", "m", "--out", tmp_path / "out", *options
            )
        result.requests, result.probes = requests, probes
        result.told = [
            x["content"] for last in requests[-1:] for x in last["messages"] if x["role"] == "tool"
        ]
        return result

    return run
