"""Makes users' text safe as C identifiers, file names and string literals."""

import re
import unicodedata
from collections.abc import Iterable

MAX_LENGTH = 48
#: Prefixes that a bundle cannot have. Its runtime uses `at`, and a bundle `sem` would replace libc's `sem_open`.
TAKEN = "at(_.*)?|aio|epoll|fts|iconv|memfd|mq|pidfd|pthread|sem|shm|timer|timerfd"


def _plain(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return "_".join(re.findall(r"[a-z0-9]+", plain))


def _word(text: str) -> str:
    """Text as part of an identifier. A long one keeps its end, where names mostly differ."""
    return _plain(text)[-MAX_LENGTH:].strip("_")


def file_stem(name: str, kernel: str) -> str:
    """The name of a kernel's file. It keeps the first letters of the layer's name, by which a folder is sorted."""
    kernel = _word(kernel)[: MAX_LENGTH // 2]
    return f"{_plain(name)[: MAX_LENGTH - len(kernel) - 1] or 'unnamed'}_{kernel}"


def prefix(text: str) -> str:
    """What a bundle's identifiers start with."""
    word = _word(text)
    return word if word[:1].isalpha() and not re.fullmatch(TAKEN, word) else f"net_{word}".strip("_")


def distinct(names: Iterable[str]) -> list[str]:
    """A lower-case word for each name. A repeat gets a numeric suffix, one that clashes with no other name."""
    words = [_word(name) or "unnamed" for name in names]
    taken, last, result = set(words), dict[str, int](), []
    for word in words:
        number, unique = last.get(word, 1), word
        while word in last and unique in taken:
            number += 1
            unique = f"{word}_{number}"
        last[word] = number
        taken.add(unique)
        result.append(unique)
    return result


def literal(text: str | bytes) -> str:
    """Text or bytes as a C string. Whatever could end it, or form a trigraph, is an octal escape."""
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    escaped = re.sub(rb'[^ -~]|["?\\]', lambda match: b"\\%03o" % match[0][0], data)
    return '"' + re.sub(rb"\\000(?!\d)", rb"\\0", escaped).decode() + '"'
