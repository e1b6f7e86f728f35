"""DSATUR (Brélaz, 1979), for many graphs at once."""

import numpy as np
import torch

from orzoo.coloring.rules import standing


def dsatur(adjacent: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Complete the colourings `given` [B, N], in which -1 is none, of the graphs [B, N, N].

    The node whose neighbours have the most distinct colours takes the lowest one that is left.
    That is first fit under `order="saturation"`, but in place, which is far quicker.
    """
    count, size = given.shape
    rows, colors = np.arange(count), given.copy()
    priority = standing(torch.from_numpy(adjacent)).numpy() + (given >= 0) * 2 * size**2
    blocked = np.zeros((size + 1, count, size), bool)  # by colour, graph and node
    top = int(given.max()) + 1
    for _ in range(size):
        node = priority.argmax(1)
        lowest = blocked[: top + 1, rows, node].argmin(0)
        color = colors[rows, node] = np.where(given[rows, node] < 0, lowest, given[rows, node])
        news = adjacent[rows, node] & ~blocked[color, rows]
        blocked[color, rows] |= news
        priority += news * size
        priority[rows, node] = -2 * size**2
        top = max(top, int(color.max()) + 1)
    return colors
