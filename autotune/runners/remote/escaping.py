"""Keeps bytes intact through a program that treats them as text, as `adb shell` does on Windows.

There a carriage return is added to each line feed of the output and dropped from the input, and Ctrl-Z ends the input.
So each of those bytes, and the escape itself, is sent as the escape and then the byte with one bit flipped.
native/messages.h is the other end.
"""

import re
from typing import IO

ESCAPE, FLIP = b"\x10", 0x40
SPECIAL, PAIR = re.compile(rb"[\n\r\x1a\x10]"), re.compile(ESCAPE + b"(.)", re.DOTALL)


def escaped(data: bytes) -> bytes:
    return SPECIAL.sub(lambda special: ESCAPE + bytes([special[0][0] ^ FLIP]), data)


def read_escaped(stream: IO[bytes], size: int) -> bytes:
    """Reads and unescapes `size` bytes, or fewer if the stream ends."""
    data = bytearray()
    while len(data) < size and (part := stream.read(size - len(data))):
        part += stream.read(1) if part.endswith(ESCAPE) else b""
        data += PAIR.sub(lambda pair: bytes([pair[1][0] ^ FLIP]), part)
    return bytes(data)
