"""Finds benchdnn's options and descriptors in a batch file, a shell script or text pasted from a terminal."""

import re
from collections.abc import Iterator
from itertools import takewhile

#: The program in a command line. Before it may stand a prompt, variables or a wrapper such as `numactl`.
PROGRAM = re.compile(r"""(?:benchdnn(?:\.exe)?|\$\{?\w+\}?(?=["']?\s+--conv))["']?(?=\s+["']?(?:-|\\|[a-z]{1,2}\d))""")
#: What benchdnn prints before the arguments that repeat a test.
REPRODUCER = re.compile("__REPRO:")
#: A comment, an operator of the shell, or a word.
TOKEN = re.compile(r"""#.*|\d?[<>]|[|;&]|(?:"[^"]*"|'[^'\s]*'|[^\s#<>|;&])+""")
#: In a batch file no shell is involved, so the operators are ordinary characters.
BATCH_TOKEN = re.compile(r'#.*|(?:"[^"]*"|[^\s#])+')
#: A line that holds more arguments, although the line before it has no backslash.
ARGUMENTS = re.compile(r"""\s*(?:--\w|["']?(?=[a-z]{1,2}\d)\w*ic\d)""")


def tokens(text: str) -> Iterator[tuple[int, str]]:
    """The options and descriptors, with their line numbers. A backslash at the end of one joins it to the next."""
    joined = ""
    for number, token in _words(text):
        if token.endswith("\\"):
            joined += token[:-1]
        else:
            yield number, joined + token
            joined = ""
    if joined:
        yield number, joined


def _words(text: str) -> Iterator[tuple[int, str]]:
    """The words of a batch file, or the arguments of benchdnn in a script or a terminal's text."""
    lines = [(number, line) for number, line in enumerate(text.splitlines(), start=1) if line.strip()[:1] != "#"]
    program = next((found for found in (PROGRAM, REPRODUCER) if any(found.search(line) for _, line in lines)), None)
    continued = False
    for number, line in lines:
        if program is None:
            words = [word for word in BATCH_TOKEN.findall(line) if word[0] != "#" and not _is_prompt(word)]
        else:
            # A shell prompts with > for the rest of a continued line.
            words = _arguments(line.removeprefix(">") if continued else line, program, continued)
        continued = bool(words) and words[-1].endswith("\\")
        yield from ((number, word) for word in words)


def _arguments(line: str, program: re.Pattern[str], continued: bool) -> list[str]:
    """What a line of a shell passes to benchdnn. Each command starts from the default options."""
    line = re.split(r"\s#\s", line, maxsplit=1)[0]
    starts = list(program.finditer(line))
    if not starts:
        return _until_operator(line) if continued or ARGUMENTS.match(line) else []
    words = []
    for start, end in zip(starts, [*(start.start() for start in starts[1:]), len(line)], strict=True):
        words += ["--conv", "--reset", *_until_operator(line[start.end() : end])]
    return words


def _until_operator(text: str) -> list[str]:
    words = takewhile(lambda word: not re.match(r"#|\d?[<>]|[|;&]", word), TOKEN.findall(text))
    return [word.strip("'\"") if re.match("['\"]-", word) else word for word in words]


def _is_prompt(word: str) -> bool:
    """Whether it is a prompt, a variable or the program, as may stand on a line before the arguments."""
    return word.endswith(("benchdnn", "benchdnn.exe", "$", ">")) or bool(re.match(r"[A-Z_]+=", word))
