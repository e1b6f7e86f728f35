"""A page for each id. Its picture and its quick baselines come from episodes played in the build."""

import io
import textwrap

import gymnasium as gym
import torch
from PIL import Image
from tables import code, common_options, option_table, options, summary, table

import orzoo
from orzoo.offline.scale import committed

EPISODES = 32
_GUIDES = {"GraphColoring": "coloring", "Grid": "grid", "LondonDispatch": "dispatch"}

_PAGE = """\
# {name}

{summary}. The rules and the reward are in [the family's guide](../{guide}.md).

![An episode of {name}, played by greedy]({name}.png)

```python
import gymnasium as gym
import orzoo

env = gym.make("orzoo/{name}-v0")
batch = orzoo.make_batch("{name}", 64)
```

## Spaces

With the default options, on the Gymnasium API:

{spaces}

The observation is these fields, flattened in this order. `observation="dict"` keeps them apart.

{fields}

## Options

{options}

It also takes [the options of every environment](../usage.md#options-of-every-environment), with
these defaults: {common}.

## Baselines

Means with the default options, and the return's standard error.

{baselines}

`random` and `greedy` are played when this page is built, as by
`orzoo run {name} --policy POLICY --episodes {episodes}`. `expert` is
[the measurement behind the offline scores](../offline.md#levels-and-scores), on other instances.
"""


def page(name: str) -> tuple[str, bytes]:
    """The Markdown, and the PNG that it shows."""
    env = gym.make(f"orzoo/{name}-v0").unwrapped
    batch = orzoo.make_batch(name, EPISODES)
    spec, scale = batch.spec, committed()[name]
    spaces = [
        ("Agents", f"{len(spec.agents)}: {code(spec.agents[:2])}" + ", ..." * (len(spec.agents) > 2)),
        ("Play", "simultaneous" if spec.simultaneous else "turn-based"),
        ("Action", f"`{env.action_space}`"),
        ("Observation", f"`Box({env.observation_space.shape}, float32)`"),
        ("Step cap", f"{spec.max_cycles:,} decisions per agent"),
        ("Objective", f"`{spec.objective}`, {'maximised' if spec.maximize else 'minimised'}"),
    ]
    fields = [
        (f"`{key}`", list(field.shape), code(field.columns))
        for key, field in env.layout.fields.items()
    ]
    played = [_baseline(batch, policy) for policy in ("random", "greedy")]
    metrics = list(batch.metrics())
    expert = ["`expert`", scale.expert_episodes, _estimate(scale.expert, scale.expert_error)]
    header = ["Policy", "Episodes:", "Return:", *(f"`{key}`:" for key in metrics)]
    known, common = options(name), common_options()
    text = _PAGE.format(
        name=name,
        summary=summary(name),
        guide=_GUIDES.get(name, "routing"),
        spaces=table(["", ""], spaces),
        fields=table(["Field", "Shape", "Columns"], fields),
        options=option_table(name, known.keys() - common),
        common=textwrap.fill(
            code(f"{key}={known[key].default!r}" for key in common).replace("'", '"')
        ),
        baselines=table(header, [*played, expert + [""] * len(metrics)]),
        episodes=EPISODES,
    )
    return text, _picture(name)


def _baseline(batch: orzoo.Batch, name: str) -> list[object]:
    policy, step = orzoo.make_policy(name, batch), batch.reset(seed=0)
    earned = torch.zeros(EPISODES, dtype=torch.float64)
    while not step.done.all():
        step = batch.step(policy(step))
        earned += step.reward
    means = [f"{values.double().mean():,.2f}" for values in batch.metrics().values()]
    error = float(earned.std()) / EPISODES**0.5
    return [f"`{name}`", EPISODES, _estimate(float(earned.mean()), error), *means]


def _estimate(mean: float, error: float) -> str:
    return f"{mean:,.2f} ± {error:,.2f}"


def _picture(name: str) -> bytes:
    """Routes and colours show best at the end. Agents and requests are gone by then."""
    batch = orzoo.make_batch(name)
    policy, step = orzoo.make_policy("greedy", batch), batch.reset(seed=0)
    states = [batch.state]
    while not step.done.all():
        step = batch.step(policy(step))
        states.append(batch.state)
    batch.state = states[len(states) // 3 if name in ("Grid", "LondonDispatch") else -1]
    Image.fromarray(batch.render(0)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
