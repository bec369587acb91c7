"""The two ways to answer a question. Both find a passage by BM25, and have the frozen reader read it."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from rank_bm25 import BM25Plus

from parl_lite.llm.chat import Chat, Conversation, Reply, Tool
from parl_lite.llm.documents import words
from parl_lite.worlds.reading.reader import Reader

LookUp = Callable[[str], str]  # a question -> its answer


def look_up_in(passages: Sequence[str], reader: Reader) -> LookUp:
    index = BM25Plus([words(passage) or [""] for passage in passages], delta=0)

    @lru_cache(maxsize=100_000)
    def look_up(question: str) -> str:
        passage = passages[index.get_scores(words(question)).argmax()]
        return " ".join(reader.read(question, passage).answer.split())

    return look_up


def snippets(paragraphs: Sequence[str], length: int) -> list[str]:
    """Runs of so many words."""
    split = map(str.split, paragraphs)
    return [" ".join(text[start : start + length]) for text in split for start in range(0, len(text), length)]


def as_tool(look_up: LookUp) -> Tool:
    """It has the name and the description of `swarm --docs`'s, so that a trained adapter knows that too."""

    async def search(query: str) -> str:
        """Look something up in the documents."""
        return look_up(query)

    return Tool(search)


def as_subagent(look_up: LookUp) -> Chat:
    """It answers in one step, and takes no notice of its system prompt."""

    async def subagent(conversation: Conversation) -> Reply:
        return Reply(look_up(conversation.prompt))

    return subagent
