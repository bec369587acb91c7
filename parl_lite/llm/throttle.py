"""Sending a server no more requests at once than it takes, and trying again when one fails."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import openai

BUSY = (429, 502, 503, 529)
BUSY_TRIES, OTHER_TRIES = 8, 3  # the waits between eight add up to a minute, which is a rate limit's period
LONGEST_WAIT = 120  # seconds

Response = TypeVar("Response")


class Throttle:
    """It narrows to as many requests as were under way when one was refused, and slowly widens again."""

    def __init__(self, most: int) -> None:
        self.most, self.width = most, float(most)
        self.running = self.answered = 0
        self.queue = asyncio.Lock()  # which serves those that wait in turn
        self.freed = asyncio.Event()

    async def send(
        self, request: Callable[[], Awaitable[Response]], deadline: asyncio.Timeout | None
    ) -> Response:
        """Raises the last error if the server keeps failing. Waiting in line puts the deadline off."""
        tries, answered = 0, self.answered
        while True:
            async with self._place(deadline):
                try:
                    response = await request()
                except (openai.APIStatusError, openai.APIConnectionError) as error:
                    failure, busy = error, _is_busy(error)
                    if busy:
                        self.width = max(1, min(self.width, self.running - 1))
                else:
                    self.answered += 1
                    self.width = min(self.most, self.width + 1 / self.width)
                    return response
            if busy and self.answered > answered:  # it is at work, so this request's turn will come
                tries, answered = 0, self.answered
            tries += 1
            wait = _retry_after(failure) or 2 ** (tries - 2) * random.uniform(1, 1.25)
            if (
                tries >= (BUSY_TRIES if busy else OTHER_TRIES if _may_pass(failure) else 1)
                or wait > LONGEST_WAIT
            ):
                raise failure
            await asyncio.sleep(wait)

    @asynccontextmanager
    async def _place(self, deadline: asyncio.Timeout | None) -> AsyncIterator[None]:
        now = asyncio.get_running_loop().time
        due, since = deadline.when() if deadline else None, now()
        if deadline and due:
            deadline.reschedule(None)
        async with self.queue:
            while self.running >= int(self.width):
                self.freed.clear()
                await self.freed.wait()
        if deadline and due:
            deadline.reschedule(due + now() - since)
        self.running += 1
        try:
            yield
        finally:
            self.running -= 1
            self.freed.set()


def _is_busy(error: openai.APIError) -> bool:
    """OpenAI also answers 429 when an account has no credit, which no wait will mend."""
    return getattr(error, "status_code", None) in BUSY and error.code != "insufficient_quota"


def _may_pass(error: openai.APIError) -> bool:
    status = getattr(error, "status_code", None)
    return status is None or status in (408, 409) or status >= 500


def _retry_after(error: openai.APIError) -> float:
    """0 if the server named no number of seconds."""
    with suppress(AttributeError, KeyError, ValueError):
        return max(0.0, float(error.response.headers["retry-after"]))  # type: ignore[attr-defined]
    return 0.0
