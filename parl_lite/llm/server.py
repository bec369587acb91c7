"""A model behind any OpenAI-compatible server, and what to do where a server departs from that API."""

import asyncio
import json
import re
import sys
from collections.abc import Callable
from typing import Any

import openai

from parl_lite.llm import content_calls, native_form, text_form
from parl_lite.llm.chat import ChatError, Conversation, Reply
from parl_lite.llm.keys import HIDDEN, Access
from parl_lite.llm.throttle import Throttle
from parl_lite.llm.tools import encodable

PROBE_TOKENS = 16
# A gateway may say 200, and give the real status in the body.
ERROR_AS_REPLY = re.compile(r'\s*\{\s*"error"\s*:\s*\{.*?"code"\s*:\s*"?([45]\d\d)\b', re.DOTALL)

Json = dict[str, Any]


class Server:
    """`hide` takes the keys out of all that is sent and received."""

    def __init__(
        self,
        access: Access,
        model: str,
        *,
        hide: Callable[[str], str],
        native: bool,
        max_tokens: int,
        temperature: float | None,
        concurrency: int,
    ) -> None:
        self.access, self.endpoint, self.hide = access, access.endpoint, hide

        async def withhold(request: Any) -> None:
            access.withhold(request)

        self.client = openai.AsyncOpenAI(
            base_url=self.endpoint,
            api_key=access.key or "none",  # it refuses to start with no key, and a local server needs none
            timeout=openai.Timeout(None, connect=10),  # the episode keeps the time
            max_retries=0,
            http_client=openai.DefaultAsyncHttpxClient(event_hooks={"request": [withhold]}),
        )
        self.throttle, self.probing = Throttle(concurrency), asyncio.Lock()
        self.options: Json = {"model": model, "max_tokens": max_tokens}
        if temperature is not None:
            self.options["temperature"] = temperature
        # What we have learnt of this server so far.
        self.native, self.reads_tools = native, False
        self.takes_system = self.takes_reasoning = True

    async def __call__(self, conversation: Conversation) -> Reply:
        native = conversation.turns[0].reply.native if conversation.turns else self.native
        request = self._write(conversation, native)
        try:
            completion = await self._send(request, conversation)
        except openai.APIStatusError as error:
            if self._adapt(request, error, first=not conversation.turns):
                return await self(conversation)
            raise ChatError(self._refusal(error)) from None
        reply = self._read(completion, conversation, native)
        if "tools" in request and reply.calls:
            self.reads_tools = True
        elif "tools" in request and await self._ignores_tools(request, completion, conversation):
            return await self(conversation)
        return reply

    def _write(self, conversation: Conversation, native: bool) -> Json:
        messages = (native_form if native else text_form).messages(conversation)
        if not self.takes_system:
            system, task, *rest = messages
            messages = [task | {"content": f"{system['content']}\n\n{task['content']}"}, *rest]
        if not self.takes_reasoning:
            messages = [
                {k: x for k, x in each.items() if k not in native_form.REASONING} for each in messages
            ]
        request = self.options | {"messages": json.loads(self.hide(json.dumps(encodable(messages))))}
        if native and conversation.tools:
            request["tools"] = [native_form.describe(tool) for tool in conversation.tools]
        return request

    async def _send(self, request: Json, conversation: Conversation) -> Json:
        async def post() -> Any:
            response = await self.client.chat.completions.with_raw_response.create(**request)
            if found := ERROR_AS_REPLY.match(response.text):
                response.http_response.status_code = int(found[1])
                raise openai.APIStatusError(response.text, response=response.http_response, body=None)
            return response

        try:
            body = self.hide((await self.throttle.send(post, conversation.deadline)).text)
        except openai.APIConnectionError as error:
            raise ChatError(self.hide(f"cannot reach {self.endpoint}: {error.__cause__ or error}")) from None
        try:
            return {**encodable(json.loads(body))}
        except (ValueError, TypeError, RecursionError):
            raise ChatError(f"{self.endpoint} sent no chat completion, but: {body[:200]}") from None

    def _read(self, completion: Json, conversation: Conversation, native: bool) -> Reply:
        try:
            choice = completion["choices"][0]
            message, finish = choice["message"], choice.get("finish_reason")
            text = native_form.text_of(message)
            calls = [native_form.read(call) for call in message.get("tool_calls") or []]
        except (LookupError, TypeError, AttributeError):
            sent = json.dumps(completion)[:200]
            raise ChatError(f"{self.endpoint} sent no chat completion, but: {sent}") from None
        if message.get("refusal") or finish in ("content_filter", "error"):
            raise ChatError(
                f"{self.endpoint} withheld its reply: {str(message.get('refusal') or finish)[:200]}"
            )
        if not native and not calls:
            calls = list(text_form.read(text, conversation.tools))
        if not calls:
            before, calls = content_calls.read(text, conversation.tools)
            text = before if native else text  # a native history holds the calls beside the text
        tokens = _usage(completion, "completion_tokens")
        return Reply(text, calls, tokens, finish == "length", native_form.echo(message), native)

    async def _ignores_tools(self, request: Json, completion: Json, conversation: Conversation) -> bool:
        """A reply with no call may be the model's choice, or the server may have dropped the tools.

        So ask once without them. If the prompt is no shorter, the model was never told of them.
        """
        async with self.probing:
            if self.native and not self.reads_tools:
                bare = {
                    k: PROBE_TOKENS if k.startswith("max_") else x for k, x in request.items() if k != "tools"
                }
                with_tools = _usage(completion, "prompt_tokens")
                try:
                    without = with_tools and _usage(await self._send(bare, conversation), "prompt_tokens")
                except (openai.APIStatusError, ChatError):
                    without = None
                self.reads_tools |= without != with_tools
                if not self.reads_tools:
                    self._use_text("shows no sign of reading native tools")
        return not self.reads_tools

    def _adapt(self, sent: Json, error: openai.APIStatusError, first: bool) -> bool:
        """Whether the server refused something that can be asked for in another way, as it now will be."""
        said = error.response.text.lower()
        if error.status_code not in (400, 422, 500):  # llama.cpp refuses tools with a 500
            return False
        # OpenAI's newer models take only the second name, and many other servers know only the first.
        if "max_tokens" in sent and "max_completion_tokens" in said and "support" in said:
            self.options["max_completion_tokens"] = self.options.pop("max_tokens", sent["max_tokens"])
        elif first and "tools" in sent and "tool" in said and ("support" in said or "require" in said):
            self._use_text("refuses native tools")
        elif sent["messages"][0]["role"] == "system" and ("system role" in said or "must alternate" in said):
            self.takes_system = False
        elif any(
            name in said and name in each for name in native_form.REASONING for each in sent["messages"]
        ):
            self.takes_reasoning = False
        else:
            return False
        return True

    def _use_text(self, why: str) -> None:
        if self.native:
            print(f"{self.endpoint} {why}, so calls will be text.", file=sys.stderr)
        self.native = False

    def _refusal(self, error: openai.APIStatusError) -> str:
        """An error is no answer, so here even a key that looks like a word can be hidden."""
        key, said = self.access.key, self.hide(error.response.text)
        said = (said.replace(key, HIDDEN) if len(key) >= 8 else said)[:300]
        if error.status_code in (401, 403) and not key and not self.access.own:
            said += " (it was sent no key; the subagents' is read from OPENAI_SUBAGENT_API_KEY)"
        return f"{self.endpoint} answered {error.status_code}: {said}"


def _usage(completion: Json, name: str) -> int | None:
    usage = completion.get("usage")
    return usage[name] if isinstance(usage, dict) and isinstance(usage.get(name), int) else None
