"""Which jobs are needed, where their buffers lie, and which of them share a loop."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import torch

from orzoo.compiler.ir import Access, Buffer, Job

Form = tuple[tuple[int, ...], str]  # a loop's shape and kind
OVERRUN = 32  # bytes after a scratch buffer that a loop of `runs` may touch


@dataclass
class Loop:
    """`wide` and `narrow` loops are vectorised, over entries of at least four bytes or of fewer."""

    shape: tuple[int, ...]
    kind: str  # or `serial`, `interleaving` or `runs`
    jobs: list[Job] = field(default_factory=list)


def schedule(jobs: list[Job], outputs: list[Job]) -> list[Loop]:
    """Loops to run in turn. An output that has the address of an input replaces it."""
    jobs = _needed(jobs, outputs)
    inputs = {read.buffer.root for job in jobs for read in job.reads()}
    at = {one.address: one for one in inputs if one.address and not one.jobs}
    replaces = {job: at[to] for job in outputs if (to := job.target.buffer.address) in at}
    early = [job for job in jobs if job not in replaces]
    for job in replaces:
        if job.operands[0].buffer.root in replaces.values():
            early.append(_by_way_of_scratch(job))
    _spare_copies(early, list(replaces), set(replaces.values()))
    forms, place = _placed(early)
    readers, writers = defaultdict[Buffer, list](list), defaultdict[Buffer, list](list)
    for job in (job for job in early if job.formula):
        writers[job.target.buffer.root].append(job)
        for read in job.reads():
            readers[read.buffer.root].append((job, read))
    for job, old in replaces.items():
        if not _overwrites(job, old, readers[old], writers[job.operands[0].buffer], place):
            if (form := _form(job)) not in forms[(end := max(place[one] for one in early) + 1) :]:
                forms.append(form)
            place[job] = forms.index(form, end)
    loops = [Loop(*form) for form in forms]
    for job, number in place.items():
        loops[number].jobs.append(job)
    return [loop for loop in loops if loop.jobs]


def _placed(jobs: list[Job]) -> tuple[list[Form], dict[Job, int]]:
    """Each job joins the first loop of its form in which its operands are ready.

    It then moves on to the last before its users, so that fewer values are stored between loops.
    """
    forms: list[Form] = []
    place: dict[Job, int] = {}
    users: dict[Job, list[tuple[Job, bool]]] = {job: [] for job in jobs}
    for job in jobs:
        form, earlier = _form(job), [(one, False) for one in job.after]
        for read in job.reads():
            earlier += [(one, at_hand(one, job, read)) for one in read.buffer.jobs]
        # Jobs without a loop run one after the other, so they too can follow at once.
        first = max((place[one] + (bool(form[0]) and not near) for one, near in earlier), default=0)
        if form not in forms[first:]:
            forms.append(form)
        place[job] = forms.index(form, first)
        for one, near in earlier:
            users[one].append((job, near))
    for job in reversed(jobs):
        if (form := forms[place[job]])[0] and users[job]:
            last = min(place[user] - (not near) for user, near in users[job])
            place[job] = max(k for k in range(place[job], last + 1) if forms[k] == form)
    return forms, place


def _by_way_of_scratch(copy: Job) -> Job:
    """For a copy of one replaced input to another: a job that sets the old values aside."""
    aside = copy.target._replace(buffer=Buffer(copy.target.buffer.dtype, copy.target.buffer.size))
    aside.buffer.jobs.append(Job(copy.shape, aside, "{0}", copy.operands))
    copy.operands = (aside,)
    return aside.buffer.jobs[0]


def _overwrites(
    copy: Job,
    old: Buffer,
    readers: list[tuple[Job, Access]],
    writers: list[Job],
    place: dict[Job, int],
) -> bool:
    """Let new values be made where the `old` lie, if nobody reads those any later."""
    (source,), new = copy.operands, copy.operands[0].buffer
    if source._replace(buffer=copy.target.buffer) != copy.target or new.formula:
        return False
    if not _free(new, old.size) or itemsize(new) != itemsize(old):
        return False
    idle = [job for job in writers if _copies(job) and job.operands[0] == _in(old, job.target, new)]
    readers = [(job, read) for job, read in readers if job not in idle]
    for writer in (job for job in writers if job not in idle):
        for reader, read in readers:
            # Within a loop, a point's values are stored after all of them have been computed.
            beside = writer.shape and not writer.combine and read == _in(old, writer.target, new)
            if place[reader] >= place[writer] + bool(beside):
                return False
    for job in idle:
        job.formula = None
    new.home = copy.target._replace(strides=())
    return True


def _in(old: Buffer, access: Access, new: Buffer) -> Access | None:
    """The same entries of `old` that an access has of `new`."""
    return access._replace(buffer=old) if access.buffer is new and not access.indices else None


def _copies(job: Job) -> bool:
    return job.formula == "{0}" and not job.combine and not job.after


def at_hand(maker: Job, user: Job, read: Access) -> bool:
    """Whether, at each point, `user` reads just the value that `maker` has made there."""
    plain = maker.formula is not None and maker.combine is None and len(read.buffer.jobs) == 1
    if not (plain and maker.target == read and maker.shape == user.shape):
        return False
    return not any(job.routine or _interleaves(job) or _copies_runs(job) for job in (maker, user))


def itemsize(buffer: Buffer) -> int:
    return 4 if buffer.dtype == torch.bool and not buffer.root.address else buffer.dtype.itemsize


def _needed(jobs: list[Job], outputs: list[Job]) -> list[Job]:
    wanted = {job.target.buffer for job in outputs}
    for job in reversed(jobs):
        if job.target.buffer in wanted:
            wanted.update(read.buffer for read in job.reads())
    return [job for job in jobs if job.target.buffer in wanted]


def _spare_copies(jobs: list[Job], last: list[Job], replaced: set[Buffer]) -> None:
    """Let a buffer lie where it would be copied to, or else where it would be copied from.

    The `last` jobs follow, and write over the `replaced` inputs.
    """
    readers = Counter(read.buffer for job in jobs + last for read in job.reads())
    overwritten: set[Buffer] = set()
    for job in reversed(jobs):
        if not _copies(job) or not job.shape:
            continue
        (source,), target = job.operands, job.target
        start, end, size = source.buffer, target.buffer, math.prod(job.shape)
        packed = tuple(math.prod(job.shape[k + 1 :]) for k in range(len(job.shape)))
        if not (source.strides == target.strides == packed and start.dtype == end.dtype):
            continue
        if start.formula or any(any(index.number.strides) for index in source.indices):
            continue
        changed = end in overwritten or any(job in later.after for later in end.jobs)
        stays = start.root.address and not start.root.jobs and start.root not in replaced
        if _free(start, size) and not source.indices and itemsize(start) == itemsize(end):
            if readers[start] == 1 or not changed:
                start.home, job.formula = target._replace(strides=()), None
                overwritten |= {start} if changed else set()
        elif _free(end, size) and not changed and stays:
            end.home, job.formula = source._replace(strides=()), None


def _free(buffer: Buffer, size: int) -> bool:
    return buffer.size == size and not buffer.address and not buffer.home


def _form(job: Job) -> Form:
    return (job.shape, _kind(job)) if job.formula and job.shape else ((), "serial")


def _kind(job: Job) -> str:
    if _interleaves(job):
        return "interleaving"
    if _copies_runs(job):
        return "runs"
    touched = [job.target, *job.reads()]
    looks_up = any(index.number.strides[-1] for one in touched for index in one.indices)
    if looks_up or job.running or job.routine or job.target.indices:
        return "serial"
    moving = [one.buffer for one in touched if one.strides[-1]]
    return "narrow" if any(itemsize(buffer) < 4 for buffer in moving) else "wide"


def _copies_runs(job: Job) -> bool:
    """Whether it looks up short runs in scratch, and lays them end to end in other scratch."""
    if not _copies(job) or len(job.shape) < 2 or job.target.indices:
        return False
    (source,), made = job.operands, job.target.buffer
    if not source.indices or any(index.number.strides[-1] for index in source.indices):
        return False
    packed = tuple(math.prod(job.shape[k + 1 :]) for k in range(len(job.shape)))
    whole = _free(made, math.prod(job.shape)) and job.target.strides == packed
    scratch = not (source.buffer.root.address or source.buffer.formula)
    short = source.strides[-1] == 1 and 4 < job.shape[-1] * itemsize(made) <= OVERRUN
    return whole and scratch and short and source.buffer.dtype == made.dtype


def _interleaves(job: Job) -> bool:
    """Whether it copies a few columns, each stored in one piece, to rows."""
    if not _copies(job) or len(job.shape) < 2 or not job.shape[-2] >= 4 or job.shape[-1] > 16:
        return False
    (source,), target = job.operands, job.target
    plain = not (source.indices or target.indices or source.buffer.formula)
    alike = source.buffer.dtype == target.buffer.dtype == torch.float32
    return plain and alike and source.strides[-2] == 1 and target.strides[-2:] == (job.shape[-1], 1)
