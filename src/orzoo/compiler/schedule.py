"""Which jobs are needed, where their buffers lie, and which of them share a loop."""

import math
from collections import Counter
from dataclasses import dataclass, field

import torch

from orzoo.compiler.ir import Access, Buffer, Job


@dataclass
class Loop:
    """`wide` and `narrow` loops are vectorised, over entries of at least four bytes or of fewer."""

    shape: tuple[int, ...]
    kind: str  # or `serial`
    jobs: list[Job] = field(default_factory=list)


def schedule(jobs: list[Job], outputs: list[Job]) -> list[Loop]:
    """Each job joins the first loop of its shape and kind in which its operands are ready."""
    jobs = _needed(jobs, outputs)
    _spare_copies(jobs)
    loops: list[Loop] = []
    place: dict[Job, int] = {}
    for job in jobs:
        shape, kind = (job.shape, _kind(job)) if job.formula and job.shape else ((), "serial")
        earlier = [(one, False) for one in job.after]
        for read in job.reads():
            earlier += [(one, at_hand(one, job, read)) for one in read.buffer.jobs]
        # Jobs without a loop run one after the other, so they too can follow at once.
        first = max((place[one] + (bool(shape) and not near) for one, near in earlier), default=0)
        fits = (
            k for k in range(first, len(loops)) if (loops[k].shape, loops[k].kind) == (shape, kind)
        )
        place[job] = next(fits, len(loops))
        if place[job] == len(loops):
            loops.append(Loop(shape, kind))
        loops[place[job]].jobs.append(job)
    return loops


def at_hand(maker: Job, user: Job, read: Access) -> bool:
    """Whether, at each point, `user` reads just the value that `maker` has made there."""
    plain = maker.formula is not None and maker.combine is None and len(read.buffer.jobs) == 1
    plain = plain and not (maker.routine or user.routine)
    return plain and maker.shape == user.shape and maker.target == read


def itemsize(buffer: Buffer) -> int:
    return 4 if buffer.dtype == torch.bool and not buffer.root.address else buffer.dtype.itemsize


def _needed(jobs: list[Job], outputs: list[Job]) -> list[Job]:
    wanted = {job.target.buffer for job in outputs}
    for job in reversed(jobs):
        if job.target.buffer in wanted:
            wanted.update(read.buffer for read in job.reads())
    return [job for job in jobs if job.target.buffer in wanted]


def _spare_copies(jobs: list[Job]) -> None:
    """Let a buffer lie where it would be copied to, or else where it would be copied from."""
    readers = Counter(read.buffer for job in jobs for read in job.reads())
    overwritten: set[Buffer] = set()
    for job in reversed(jobs):
        if job.formula != "{0}" or job.combine or job.after or not job.shape:
            continue
        (source,), target = job.operands, job.target
        start, end, size = source.buffer, target.buffer, math.prod(job.shape)
        packed = tuple(math.prod(job.shape[k + 1 :]) for k in range(len(job.shape)))
        if not (source.strides == target.strides == packed and start.dtype == end.dtype):
            continue
        if start.formula or any(any(index.number.strides) for index in source.indices):
            continue
        changed = end in overwritten or any(job in later.after for later in end.jobs)
        if _free(start, size) and not source.indices and itemsize(start) == itemsize(end):
            if readers[start] == 1 or not changed:
                start.home, job.formula = target._replace(strides=()), None
                overwritten |= {start} if changed else set()
        elif _free(end, size) and not changed and start.root.address and not start.root.jobs:
            end.home, job.formula = source._replace(strides=()), None


def _free(buffer: Buffer, size: int) -> bool:
    return buffer.size == size and not buffer.address and not buffer.home


def _kind(job: Job) -> str:
    touched = [job.target, *job.reads()]
    looks_up = any(index.number.strides[-1] for one in touched for index in one.indices)
    if looks_up or job.running or job.routine or job.target.indices:
        return "serial"
    moving = [one.buffer for one in touched if one.strides[-1]]
    return "narrow" if any(itemsize(buffer) < 4 for buffer in moving) else "wide"
