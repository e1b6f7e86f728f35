"""Functions of tensors as CUDA C++, with the lanes emulated."""

import itertools
import re

import pytest
import torch

from orzoo.compiler.cuda import warp
from orzoo.compiler.errors import Unsupported
from tests import everyday
from tests.cuda.emulation import FALLING, RISING, SHUFFLED
from tests.cuda.support import source_of, warpwise
from tests.everyday import CLOSE, EXACT, differing, lines

KINDS = {**EXACT, **CLOSE}
# One of each way in which the lanes share out a loop.
SHARING = lines("""
    x * 2; n.sum(1); n.amax(1); f.all(1); x.argmin(1); m.amax(1); m.amin(2); n.cumsum(1)
    m.cummax(1); n.sort(stable=True); m.argsort(1); x.flip(1); x.gather(1, p); x.scatter(1, p, x)
    x.scatter_add(1, p, x); m.scatter_add(1, p[..., None].expand(B, N, 3), m)
    (n[:, None] * n[..., None]).sum(1) + (n[:, None] * n[..., None]).sum(2)
    n.to(torch.int8).amax(1); x.double().amin(1); (n * 2**61 + 2**62) >> 60
""")

pytestmark = pytest.mark.filterwarnings("ignore:torch.searchsorted")


@pytest.fixture(autouse=True)
def on_the_gpu(emulated, monkeypatch):
    monkeypatch.setattr(everyday, "rowwise", warpwise)


@pytest.mark.parametrize("width", [3, 70])
def test_the_lanes_share_out_each_kind_of_loop(emulated, width):
    for emulated.order in (RISING, FALLING, SHUFFLED):
        assert differing(SHARING, width, rows=5) == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("width", [1, 4, 33, 77])
@pytest.mark.parametrize("kind", KINDS)
def test_an_everyday_expression_gives_what_torch_gives(kind, width):
    assert differing(KINDS[kind], width, tolerance=1e-4 * (kind in CLOSE), rows=7) == []


def chain(n):
    """Each loop reads what other lanes have written in the one before."""
    turned = (n * 3).flip(1) + 1
    return (turned.flip(1) * 2).flip(1) - turned.sum(1, keepdim=True)


def test_the_emulation_notices_each_missing_barrier(emulated):
    n = torch.randint(99, (7, 40), generator=torch.Generator().manual_seed(0))
    barrier = re.compile(r"__syncwarp\(\);(?!\nreturn)")  # nothing follows the last
    count = len(barrier.findall(source_of(chain, n)[0]))
    assert count >= 3
    assert torch.equal(warpwise(chain, n)(n), chain(n))
    for gone in range(1, count):  # the first guards a sum, which only lane 0 touches

        def edit(source, numbers=itertools.count(), gone=gone):  # noqa: B008
            return barrier.sub(lambda found: found[0] * (next(numbers) != gone), source)

        assert not torch.equal(warpwise(chain, n, edit=edit)(n), chain(n)), gone


def test_the_emulation_notices_a_barrier_that_some_lanes_miss():
    def edit(source):
        return source.replace("__syncwarp();", "if (lane) __syncwarp();", 1)

    n = torch.ones(2, 40, dtype=torch.int64)
    with pytest.raises(Unsupported, match="cuLaunchKernel"):
        warpwise(chain, n, edit=edit)(n)


def test_scratch_that_outgrows_shared_memory_lies_in_a_block_of_its_own():
    n = torch.randint(99, (7, 1000), generator=torch.Generator().manual_seed(0))
    routine = source_of(chain, n)[1]
    assert 0 < routine.written.shared <= warp._MOST_SHARED
    assert routine.work >= n[0].nbytes
    assert torch.equal(warpwise(chain, n)(n), chain(n))


def test_loops_that_are_far_apart_share_their_scratch():
    def flipped(x):
        for _ in range(20):
            x = x.flip(1) + 1
        return x

    assert source_of(flipped, torch.ones(2, 100))[1].written.shared == 2 * 400


def test_any_lane_reports_an_index_out_of_range():
    x, places = torch.ones(2, 40), torch.zeros(2, 40, dtype=torch.int64)
    gather = warpwise(lambda x, places: x.gather(1, places), x, places)
    places[1, 17] = 40
    with pytest.raises(IndexError):
        gather(x, places)


def test_a_field_that_may_be_misaligned_is_refused():
    with pytest.raises(Unsupported, match="wider type"):
        source_of(lambda x: x.view(torch.int64) + 1, torch.ones(2, 4))
