"""Graph colouring with 100 nodes; `_coloring.py` says how both sides are set up."""

from functools import partial

import _coloring

IMPORTS = _coloring.IMPORTS
ours, peer = partial(_coloring.ours, 100), partial(_coloring.peer, 100)
