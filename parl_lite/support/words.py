"""Splitting text into words, also in scripts that put no spaces between them."""

import re
import unicodedata

# Thai, Lao, Burmese, Khmer, Japanese and Chinese, in which each character counts as a word.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
INDIC = "\u0900-\u0963\u0966-\u0dff"  # whose vowel signs `\w` leaves out
WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[{INDIC}])+")


def spaced(text: str) -> str:
    return re.sub(f"[{UNSPACED}]", r" \g<0> ", text)


def words(text: str) -> list[str]:
    """For searching: with no case or punctuation."""
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())
