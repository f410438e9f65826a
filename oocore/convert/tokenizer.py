"""The tokenizers: how bytes become words, and which spellings are one word."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oocore.errors import OocoreError
from oocore.formats.records import BadRecordError, Tokens, as_tokens
from oocore.formats.text import LINES, NON_WORDS, SPACES, Boundary
from oocore_kernels.arrays import Array
from oocore_kernels.scan.bits import SLACK
from oocore_kernels.scan.separators import blank_separators


@dataclass(frozen=True)
class Tokenizer:
    name: str  # words, whitespace or python
    keep_case: bool
    function: Callable[[str], Iterable[str]] | None = None

    @classmethod
    def of(cls, choice: str | Callable[[str], Iterable[str]], keep_case: bool) -> "Tokenizer":
        return cls(choice, keep_case) if isinstance(choice, str) else cls("python", True, choice)

    @property
    def settings(self) -> dict[str, Any]:
        return {"name": self.name, "keep_case": self.keep_case}

    @property
    def boundary(self) -> Boundary:
        return {"words": NON_WORDS, "whitespace": SPACES}.get(self.name, LINES)

    def blanked(self, data: bytes) -> tuple[Array, int]:
        """The data with only words, spaces and line feeds left; and the offset of the first bad byte, or -1."""
        text = np.empty(len(data) + SLACK, np.uint8)
        text[: len(data)], text[len(data) :] = np.frombuffer(data, np.uint8), ord(" ")
        return text, blank_separators(text, 0, len(data), self.name == "words", not self.keep_case)

    def normalize(self, words: str) -> str:
        """The one spelling of a word, or of words joined by NULs."""
        if self.name != "words" and self.keep_case:
            return words
        words = unicodedata.normalize("NFC", words if self.keep_case else words.lower())
        return words.replace("’", "'") if self.name == "words" else words

    def tokens(self, field: bytes) -> Tokens:
        """The slow way, for text that goes with lists of tokens or to a Python function."""
        if isinstance(field, Tokens) or not field:
            return Tokens(field)
        if self.function is None:
            words = self.blanked(field.replace(b"\0", b" "))[0].tobytes().split()
            return Tokens(self.normalize(b"\0".join([*words, b""]).decode()).encode())
        result = self.function(field.decode())
        if isinstance(result, str | bytes) or not isinstance(result, Iterable):
            raise OocoreError(f"The tokenizer must return a list of strings, not {type(result).__name__}.")
        try:
            return as_tokens(result)
        except BadRecordError as fault:
            raise OocoreError(f"The tokenizer's result is unusable: {fault}.") from None
