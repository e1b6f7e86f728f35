"""Graph colouring on G(n, 0.8), beside Jumanji 1.1.2 with a whole episode inside `scan`.

Both sides play random legal colours, make every observation, and draw new graphs for each
episode. Jumanji needs a venv of its own: pip install jumanji==1.1.2 jax==0.10.2 dm-tree==0.1.10
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

_PEER = "jumanji.environments.logic.graph_coloring"
IMPORTS = {"ours": ["orzoo"], "peer": [f"{_PEER}.env"]}


def ours(nodes: int, size: int, compile: bool) -> Callable[[], int]:
    import orzoo

    batch = orzoo.make_batch("GraphColoring", size, num_nodes=nodes, compile=compile)
    batch.reset(seed=0)
    assert batch.compiled == compile

    def play() -> int:
        batch.reset()
        for _ in range(nodes):
            step = batch.step(batch.sample_action())
        assert step.info["valid"].all()
        return nodes * size

    return play


def peer(nodes: int, size: int) -> Callable[[], int]:
    jax, jnp = import_module("jax"), import_module("jax.numpy")
    graphs = import_module(f"{_PEER}.generator").RandomGenerator(nodes, 0.8)
    env = import_module(f"{_PEER}.env").GraphColoring(graphs)
    cells = jnp.arange(size * nodes, dtype=jnp.uint32).reshape(size, nodes)

    def advance(carried: Any, salt: Any) -> tuple[Any, Any]:
        state, shown = carried
        # Hashed noise: `jax.random.categorical` would cost the peer more than its step does.
        noise = (cells + salt) * jnp.uint32(0x9E3779B1)
        noise = (noise ^ noise >> 15) * jnp.uint32(0x85EBCA6B)
        action = ((noise | 1) * shown.observation.action_mask).argmax(1)
        state, shown = jax.vmap(env.step)(state, action)
        return (state, shown), shown.reward

    @jax.jit
    def episode(key: Any) -> Any:
        key, for_graphs, for_actions = jax.random.split(key, 3)
        first = jax.vmap(env.reset)(jax.random.split(for_graphs, size))
        (_, last), rewards = jax.lax.scan(advance, first, jax.random.bits(for_actions, (nodes,)))
        return key, last, rewards

    key = jax.random.PRNGKey(0)

    def play() -> int:
        nonlocal key
        key, _, _ = jax.block_until_ready(episode(key))
        return nodes * size

    return play
