"""What a reader meant by the operations that gave a tensor. A later node may take their place, as attention does."""

from typing import NamedTuple

from autotune.graph.operations import EmptyRows, Map, Origin
from autotune.graph.tensors import View


class Product(NamedTuple):
    """first @ second, which have the same axes for their batch as the output."""

    output: View
    first: View
    second: View
    origins: tuple[Origin, ...]


class Softmax(NamedTuple):
    output: View
    input: View
    axis: int
    empty_rows: EmptyRows
    origins: tuple[Origin, ...]


#: Its output covers its tensor.
Source = Map | Product | Softmax
