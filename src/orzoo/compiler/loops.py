"""Loops and branches on data. Eager they take all rows at once; compiled, one row at a time.

A game that has them says so in its `Spec`, and is compiled by `script`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from orzoo.compiler.script import say, scripting, variable
from orzoo.core.tensors import Tensors, positions

S = TypeVar("S", bound=Tensors)
Parts = Sequence[Tensor]
RING = "recent"  # the field of a state that `appended` may add to


def when(flags: Tensor, change: Callable[..., S], instances: Any, state: S, *more: Any) -> S:
    """`change(instances, state, *more)`, which leaves the rows without a flag [B] as they are."""
    if not scripting():
        return change(instances, state, *more) if flags.any() else state
    say("if (*{0}) {{", flags)
    changed = _changed(state, change(instances, state, *more))
    merged = {name: _copy(value) for name, value in changed.items()}
    say("}} else {{")
    _assign([(own, getattr(state, name)) for name, own in merged.items()])
    say("}}")
    return state.replace(**merged)


def in_rows(flags: Tensor, change: Callable[..., S], instances: Any, state: S, *more: Tensor) -> S:
    """`change(instances, state, *more)` in the flagged rows alone."""
    if scripting():
        return when(flags, change, instances, state, *more)
    rows = flags.nonzero()[:, 0]
    if len(rows) == len(flags):
        return change(instances, state, *more)
    if not len(rows):
        return state
    some = instances.select(rows), state.take(rows), *(values[rows] for values in more)
    return state.put(rows, change(*some))


def apart(flags: Tensor, change: Callable[..., S], instances: Any, state: S) -> S:
    """`in_rows`, for rows that the game's `unsettled` flags. Compiled code never meets one."""
    return state if scripting() else in_rows(flags, change, instances, state)


def repeat(
    going: Callable[..., Tensor], change: Callable[..., S], instances: Any, state: S, *more: Tensor
) -> S:
    """`change` each row for as long as it is `going`. Both take `(instances, state, *more)`."""
    if not scripting():
        while (flags := going(instances, state, *more)).all():
            state = change(instances, state, *more)
        return in_rows(flags, partial(repeat, going, change), instances, state, *more)
    own = state._like({k: v if k == RING else _copy(v) for k, v in vars(state).items()})
    say("for (;;) {{")
    say("if (!*{0}) break;", going(instances, own, *more))
    changed = _changed(own, change(instances, own, *more))
    _assign([(getattr(own, name), value) for name, value in changed.items()])
    say("}}")
    return state.replace(**{name: getattr(own, name) for name in changed})


def trimmed(values: Tensor) -> Tensor:
    """Runs of positive numbers and then zeros, [B, M, L]; eager, up to the last run's first 0."""
    if scripting():
        return values
    return values[..., : int(values.flatten(0, 1).amax(0).count_nonzero()) + 1]


def each(function: Callable[..., Parts], *lanes: Tensor) -> Parts:
    """A function that treats each entry of its tensors' first axis by itself. Compiled, C is 1."""
    if not scripting():
        return function(*lanes)
    return _stepped(function, lanes[0].new_full((1,), len(lanes[0])), 0, lanes)


def along(function: Callable[..., Parts], count: Tensor, *sequences: Tensor) -> Parts:
    """An elementwise function of `sequences` [C, L], of which the first `count` [C] entries count.

    The other entries of the results may be 0. It is for use within `each` or `least_pair`.
    """
    return _stepped(function, count, 1, sequences) if scripting() else function(*sequences)


def scan(step: Callable[..., Parts], first: Tensor, count: Tensor, *sequences: Tensor) -> Parts:
    """As `along`, entry by entry [C, 1]. `step` first takes its last result so far, or `first`."""
    if not scripting():
        made: list[Parts] = [[first]]
        for entries in zip(*(values.split(1, 1) for values in sequences), strict=True):
            made.append(step(made[-1][-1], *entries))
        return [torch.cat(values, 1) for values in zip(*made[1:], strict=True)]
    carried = _copy(first)

    def carrying(*entries: Tensor) -> Parts:
        results = step(carried, *entries)
        _assign([(carried, results[-1])])
        return results

    return _stepped(carrying, count, 1, sequences)


def total(values: Tensor, count: Tensor | None = None) -> Tensor:
    """The sum along the last axis, in its order. Only zeros follow the first `count` [C]."""
    if count is None or not scripting():
        return values.cumsum(-1)[..., -1]
    made, code = _zeros(values[..., 0]), "for (int k = 0; k < *{1}; k++) *{0} += {2}[k];"
    say(code, made, count, values.contiguous(), sets=True)
    return made


def least_pair(
    first: Tensor, second: Tensor, judge: Callable[..., Tensor]
) -> tuple[Tensor, Tensor]:
    """The cheapest pair of places i <= j that are flagged in `first` and `second`, [B, M, L].

    `judge(row, lane, i, j)` takes [C] each, and returns float64 [C, K]: the cost, which is infinite
    for a pair that will not do, and then what else is to be known. Of equal pairs the first wins.

    Returns:
        Whether there is one, [B, M]; and its values [B, M, K], or else zeros.
    """
    size, lanes, length = first.shape
    if not scripting():
        row, lane, *pair = (first[..., None] & second[:, :, None]).triu_().nonzero().unbind(1)
        values = judge(row, lane, *pair)
        cost, slot, none = values[:, 0], row * lanes + lane, len(values)
        least = cost.new_full((size * lanes,), math.inf).scatter_reduce(0, slot, cost, "amin")
        ranks = positions(cost).masked_fill((cost > least[slot]) | (cost == math.inf), none)
        best = ranks.new_full(least.shape, none).scatter_reduce(0, slot, ranks, "amin")
        best = best.view(size, lanes)
        return best < none, torch.nn.functional.pad(values, (0, 0, 0, 1))[best]
    at, found = _zeros(first.new_zeros(4, 1, dtype=torch.int64)), _zeros(first[..., 0])
    code = f"""for (int64_t lane = 0; lane < {lanes}; lane++)
for (int64_t i = 0; i < {length}; i++) if ({{1}}[lane * {length} + i])
for (int64_t j = i; j < {length}; j++) if ({{2}}[lane * {length} + j]) {{{{
{{0}}[1] = lane, {{0}}[2] = i, {{0}}[3] = j;"""
    start = say(code, at, first.contiguous(), second.contiguous())
    values = judge(*at).contiguous()
    best, width = _zeros(values.expand(size, lanes, -1), before=start), values.shape[1]
    code = f"""if (*{{2}} < ({{1}}[lane] ? {{0}}[lane * {width}] : INF))
{{1}}[lane] = 1, __builtin_memcpy({{0}} + lane * {width}, {{2}}, {values.nbytes}); }}}}"""
    say(code, best, found, values)
    return found, best


def appended(ring: Tensor, count: Tensor, flags: Tensor, values: Parts) -> tuple[Tensor, Tensor]:
    """A state's `RING` [B, P, F], which has had `count` [B] entries, with one more for each flag.

    The F `values` broadcast to `flags` [B, ...]. Compiled, the ring is written where it lies, so
    the step must not read it. Returns the ring and the count.
    """
    _, length, width = ring.shape
    if not scripting():
        where = flags.nonzero().unbind(1)
        upto = count[:, None] + flags.flatten(1).cumsum(1)
        place = (upto.view_as(flags)[where] - 1) % length
        entries = torch.stack([one.expand_as(flags)[where] for one in values], 1).to(ring)
        return ring.index_put((where[0], place), entries), upto[:, -1]
    count, operands = _copy(count), [one.expand_as(flags) for one in (flags, *values)]
    flag, *fields = (
        f"{{{k}}}[{' + '.join(f'i{axis} * {step}' for axis, step in enumerate(one.stride()))}]"
        for k, one in enumerate(operands, 2)
    )
    loops = (
        f"for (int i{axis} = 0; i{axis} < {n}; i{axis}++)" for axis, n in enumerate(flags.shape)
    )
    writes = "".join(f"entry[{k}] = {field};" for k, field in enumerate(fields))
    entry = f"auto* const entry = {{0}} + uint64_t((*{{1}})++) % {length} * {width};"
    say(f"{' '.join(loops)} if ({flag}) {{{{ {entry} {writes} }}}}", ring, count, *operands)
    return ring, count


def _stepped(function: Callable[..., Parts], count: Tensor, axis: int, wholes: Parts) -> Parts:
    """A loop over the first `count` [1] slices along an axis, before which there is only one."""
    place, length = _zeros(count), wholes[0].shape[axis]
    start = say(f"for (; *{{0}} < least(*{{1}}, int64_t({length})); ++*{{0}}) {{{{", place, count)
    made = []
    for part in function(*(whole.index_select(axis, place) for whole in wholes)):
        shape = (*part.shape[:axis], length, *part.shape[axis + 1 :])
        made.append(_zeros(part.expand(shape), before=start))
        code = f"__builtin_memcpy({{0}} + *{{1}} * {part.numel()}, {{2}}, {part.nbytes});"
        say(code, made[-1], place, part.contiguous(), sets=True)
    say("}}")
    return made


def _changed(before: Tensors, after: Tensors) -> dict[str, Tensor]:
    return {
        name: value for name, value in vars(after).items() if value is not getattr(before, name)
    }


def _zeros(like: Tensor, before: int | None = None) -> Tensor:
    made = variable(like)
    say(f"__builtin_memset({{0}}, 0, {made.nbytes});", made, sets=True, before=before)
    return made


def _copy(value: Tensor) -> Tensor:
    _assign([(made := variable(value), value)])
    return made


def _assign(pairs: list[tuple[Tensor, Tensor]]) -> None:
    """Give variables new values, all at once: one's new value may be another's old one."""
    written = {own.untyped_storage().data_ptr() for own, _ in pairs}
    values = [
        _copy(value) if value.untyped_storage().data_ptr() in written else value.contiguous()
        for _, value in pairs
    ]
    for (own, _), value in zip(pairs, values, strict=True):
        assert (own.shape, own.dtype) == (value.shape, value.dtype), "a field keeps its form"
        say(f"__builtin_memcpy({{0}}, {{1}}, {own.nbytes});", own, value, sets=True)
