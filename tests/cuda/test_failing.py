"""The launcher against a stand-in for the driver, and going on eager when something fails."""

import threading

import pytest
import torch

from orzoo.compiler.cuda import card, checked, nvrtc
from orzoo.compiler.cuda.runner import CudaRunner
from orzoo.compiler.errors import Unsupported
from tests.contract.support import make
from tests.cuda.emulation import STREAM, for_the_cpu
from tests.cuda.support import MODES, assert_alike, assert_plays_alike, pair

pytestmark = [pytest.mark.usefixtures("emulated"), pytest.mark.filterwarnings("error")]
NAME = "GraphColoring"
each_mode = pytest.mark.parametrize(
    "autoreset",
    [pytest.param(on, marks=[pytest.mark.exhaustive] * (on != "same_step")) for on in MODES],
)


def test_a_launch_is_on_torchs_stream_from_any_thread(emulated):
    eager, built = pair(NAME)
    action, made, emulated.last_stream = eager.sample_action(), [], 0
    thread = threading.Thread(target=lambda: made.append(built.step(action)))
    thread.start()
    thread.join()
    assert_alike(*made, eager.step(action))
    assert (emulated.last_stream, emulated.last_blocks) == (STREAM, 5)
    assert built.compiled


def test_each_card_has_its_architecture():
    cards = [card.Card(torch.device("cuda", index)) for index in (0, 1)]
    assert [one.architecture for one in cards] == ["sm_90", "sm_86"]
    with pytest.raises(Unsupported, match="cuDeviceGet: 101"):
        card.Card(torch.device("cuda", 2))


def test_batches_share_a_module_but_not_their_flags(emulated):
    before = emulated.modules
    steps = [pair(NAME)[1]._stepper.native for _ in range(2)]
    assert emulated.modules == before + 1
    assert steps[0].flags_at != steps[1].flags_at


def assert_goes_on_eager(reason, **options):
    eager, built = (make(NAME, 3, compile=on, autoreset=True, **options) for on in (False, True))
    with pytest.warns(UserWarning, match=f"running eager, because of {reason}") as said:
        first = built.reset(0)
    assert_alike(first, eager.reset(0))
    assert_plays_alike(eager, built, 12)
    assert len(said) == 1
    assert not built.compiled


def test_without_a_driver(monkeypatch, tmp_path):
    monkeypatch.setattr(card, "DRIVER", str(tmp_path / "libcuda.so.1"))
    assert_goes_on_eager("a missing CUDA driver")


def test_without_nvrtc(monkeypatch):
    monkeypatch.setattr(card, "cubin", nvrtc.cubin)
    monkeypatch.setattr(nvrtc, "_nvrtc", nvrtc._nvrtc.__wrapped__)
    monkeypatch.setattr(torch.version, "cuda", "99.0")
    assert_goes_on_eager("a missing libnvrtc")


def test_with_code_that_the_driver_refuses(monkeypatch):
    monkeypatch.setattr(card, "cubin", lambda *_: bytes(64))
    assert_goes_on_eager("a failure of cuModuleLoadData")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("EACH_OF_LAST_ACTION(RESTORE)", ""),  # wrong only at an episode's end
        pytest.param("<= to_pass", "< to_pass", marks=pytest.mark.exhaustive),
        pytest.param("fault |= play", "fault |= 1 | play", marks=pytest.mark.exhaustive),
    ],
    ids=["auto-reset", "sampler", "fault"],
)
def test_with_a_wrong_kernel(monkeypatch, right, wrong):
    monkeypatch.setattr(card, "cubin", lambda text, _: for_the_cpu(text.replace(right, wrong), _))
    assert_goes_on_eager("a GPU kernel that differs from eager")


@pytest.mark.exhaustive
def test_episodes_that_the_kernel_would_make_otherwise_are_left_to_torch(monkeypatch):
    wrong = "call.for_make[0], call.for_make", "call.for_make[1], call.for_make"
    monkeypatch.setattr(card, "cubin", lambda text, _: for_the_cpu(text.replace(*wrong), _))
    eager, built = pair(NAME, autoreset=True)
    assert_plays_alike(eager, built, 25)
    assert built.compiled
    assert not built._stepper.native.beginning


@each_mode
def test_a_first_step_that_differs_is_replaced_by_eagers(autoreset, monkeypatch):
    eager, built = pair(NAME, 3, autoreset=autoreset, max_cycles=2)
    assert_plays_alike(eager, built, 1)
    step = CudaRunner.step
    monkeypatch.setattr(CudaRunner, "step", lambda runner, action: step(runner, action * 0))
    with pytest.warns(UserWarning, match="differs from eager"):
        assert_plays_alike(eager, built, 12)
    assert not built.compiled
    assert_alike(built.reset(), eager.reset())


@each_mode
@pytest.mark.parametrize("after", [1, checked.CHECKED], ids=["checked", "unchecked"])
@pytest.mark.parametrize("failing", ["sample", "step", "reset", "reset_rows"])
def test_a_launch_that_fails_spoils_no_episode(emulated, autoreset, after, failing):
    eager, built = pair(NAME, 3, autoreset=autoreset, max_cycles=2)
    assert_plays_alike(eager, built, after)
    emulated.failing_launch = emulated.launches + (failing == "step")
    reason = "a failure of cuLaunchKernel: CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"
    with pytest.warns(UserWarning, match=reason):  # noqa: PT031
        if failing.startswith("reset"):
            rows = [1] * (failing == "reset_rows")
            assert_alike(*(getattr(batch, failing)(*rows) for batch in (built, eager)))
        assert_plays_alike(eager, built, 6)
    assert not built.compiled
