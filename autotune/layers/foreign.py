"""Picks the reader for text in another tool's format."""

from collections.abc import Callable

from autotune.layers import benchdnn, miopen, onednn_log
from autotune.layers.network import Network


def reader_for(text: str) -> Callable[[str, Network], None] | None:
    """The first reader that recognises the text. benchdnn leads, since its output may hold oneDNN's log too."""
    return next((module.read for module in (benchdnn, miopen, onednn_log) if module.recognises(text)), None)
