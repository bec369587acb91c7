"""Which server may have which key, and keeping keys out of everything else."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

HIDDEN = "[the key]"
# What people type for a server that wants no key, such as `anything`, `EMPTY` or `not-needed`.
PLACEHOLDER = re.compile(r".{0,7}|(?=.{0,20}\Z)(\d+|([A-Z]?[a-z]+|[A-Z]+)([-_ ]([A-Z]?[a-z]+|[A-Z]+))*)")


@dataclass(frozen=True)
class Access:
    """A server's address, and what we may tell it."""

    endpoint: str
    key: str = field(repr=False)
    own: bool = True  # whether the other settings of OpenAI's client are meant for this server

    def withheld_headers(self) -> list[str]:
        """The client fills these in from the environment, whichever server it calls."""
        custom = [
            line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ]
        return [] if self.own else ["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)]


@dataclass(frozen=True)
class Keys:
    orchestrator: Access
    subagents: Access

    def hide(self, text: str) -> str:
        """A placeholder is no secret, and may be a word of the answer. So it goes only after `Bearer`."""
        for key in sorted(filter(None, (self.orchestrator.key, self.subagents.key)), key=len, reverse=True):
            if not PLACEHOLDER.fullmatch(key):
                text = text.replace(key, HIDDEN)
            elif len(key) >= 8:
                text = text.replace(f"Bearer {key}", f"Bearer {HIDDEN}")
        return text


def find_keys(endpoint: str, subagent_endpoint: str | None) -> Keys:
    """A key goes only to the origin that it was given for."""
    main = Access(endpoint, _key("OPENAI_API_KEY"))
    same = _origin(endpoint) == _origin(subagent_endpoint or endpoint)
    if subagent_endpoint is None:
        return Keys(main, main)
    key = _key("OPENAI_SUBAGENT_API_KEY", main.key if same else "")
    return Keys(main, Access(subagent_endpoint, key, own=same))


def _key(variable: str, default: str = "") -> str:
    key = os.environ.get(variable, default).strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError(f"{variable} holds a character that no key has; copy it again")
    return key


def _origin(endpoint: str) -> tuple[str, str, int]:
    """The scheme, host and port. No message repeats the address, which could hold a secret."""
    try:
        address = urlsplit(endpoint)
        valid = address.scheme in ("http", "https") and address.port != 0
    except ValueError:
        valid = False
    if not valid or not address.hostname or not endpoint.isprintable():
        raise ValueError("an endpoint must be an address such as http://127.0.0.1:8000/v1")
    if address.username or address.password or address.query:
        raise ValueError("an endpoint may hold no password or query; put the key in OPENAI_API_KEY")
    return address.scheme, address.hostname, address.port or {"http": 80, "https": 443}[address.scheme]
