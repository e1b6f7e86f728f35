"""Colouring's tensors. I is the graphs, B the batch, and N both the nodes and the colours."""

from torch import Tensor

from orzoo.core.state import GameState, InstanceTable
from orzoo.core.tensors import optional, required


class GraphTable(InstanceTable):
    """Graphs, padded to the size of the largest."""

    adj_matrix: Tensor = required("I N N")  # bool
    num_nodes: Tensor = required("I")
    standing: Tensor = optional("I N")  # rank by degree, unless nodes go in index order


class ColoringState(GameState):
    """Flags and counts are float32, which compiles to faster code than bool."""

    colors: Tensor = required("B N")  # -1 for none yet, -2 for a node that is padding
    used: Tensor = required("B N")  # 0/1: the colours in use
    free: Tensor = required("B (N) N")  # 0/1: the colours that the acting node, or each, may take
    left: Tensor = required("B 1")  # how many nodes need a colour; summing a row would be slow
    count: Tensor = required("B 1")  # how many colours are in use
    live: Tensor = required("B 1")  # 0 once a node without a colour has run out of tries
    node: Tensor = optional("B 1")  # int64, if turn-based: the node that acts
    saturation: Tensor = optional("B N")  # if turns go by it: how many colours a node borders on
    seen: Tensor = optional("B _ N")  # int32 words, with a bit for each of those colours
