"""Training on a GPU: the real one if there is one, and one that is pretended."""

import pytest
import torch
from pretend_cuda import CUDA, Graph, pretend_cuda

from divnorm import hardware, load_model
from divnorm.bench.tasks import operations
from divnorm.data.loader import Batches
from divnorm.nn.divisive import DivisiveNorm
from divnorm.nn.response_norm import BandedResponseNorm
from divnorm.results.record import read_record
from divnorm.train.cuda_graph import TRIALS
from divnorm.train.execute import train
from divnorm.train.trainer import Trainer

REAL = pytest.param("real", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))


@pytest.fixture(autouse=True)
def reasons(caplog):
    """A test adds the reason for each slow path that it expects in the log. Any other fails it."""
    yield (expected := [])
    logged = [each.getMessage() for each in caplog.get_records("call") if each.name == "divnorm"]
    for reason, line in zip(expected, [line for line in logged if line.startswith("Slow path: ")], strict=True):
        assert reason in line


@pytest.fixture
def pretended():
    with pretend_cuda() as gpu:
        yield gpu


@pytest.fixture(params=["pretended", REAL])
def any_gpu(request):
    if request.param == "pretended":
        request.getfixturevalue("pretended")


@pytest.fixture
def trainer_of(small_run, packed):
    def make(model="DivisiveBatch", precision="float32", path="auto", graph=True, **training):
        recipe = small_run(model, **training).recipe
        return Trainer(recipe, 0, Batches(packed, "train", CUDA), precision, path, cuda_graph=graph)

    return make


def take_steps(trainer, steps):
    for epoch, step in steps:
        trainer.step(epoch, step, *next(trainer.feed(epoch, step)))
    return {name: value.cpu() for name, value in trainer.state().items()}


def test_the_pretence_catches_what_a_gpu_would(pretended):
    on_gpu = torch.ones(3, device="cuda")
    with pytest.raises(RuntimeError, match="mixes devices"):
        (2 * on_gpu)[1:] + torch.ones(2)
    torch.cuda.set_sync_debug_mode("error")
    for wait in (on_gpu.sum().item, on_gpu.cpu, on_gpu.nonzero, lambda: torch.ones(3).to("cuda")):
        with pytest.raises(RuntimeError, match="the host waits"):
            wait()


@pytest.mark.parametrize(
    ("model", "path"), [("Divisive", "auto"), ("DivisiveGroup", "banded"), ("DivisiveLayer", "auto"), ("LRN", "auto")]
)
def test_a_step_never_waits(any_gpu, trainer_of, model, path):
    trainer = trainer_of(model, path=path, graph=False)
    take_steps(trainer, [(1, 0)])
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step(1, 1, *next(trainer.feed(1, 1)))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 < trainer.running_score()[0] < 10


def test_lrn_in_bfloat16_is_a_banded_product_that_a_graph_replays(any_gpu, trainer_of):
    trainer = trainer_of("LRN", "bfloat16")
    take_steps(trainer, [(1, 0), (1, 1)])
    assert type(trainer.model.block1.lrn) is BandedResponseNorm and trainer.cuda_graph
    assert 0 < trainer.running_score()[0] < 10


def test_few_launches(pretended, trainer_of):
    counts = {}
    for model in ("Batch", "DivisiveBatch"):
        trainer = trainer_of(model, graph=False)
        trainer.step(1, 0, *(batch := next(trainer.feed(1))))
        counts[model] = operations(lambda trainer=trainer, batch=batch: trainer.step(1, 1, *batch)).total()
    assert counts["Batch"] < counts["DivisiveBatch"] <= counts["Batch"] + 30
    assert 0 < operations(lambda: next(trainer.feed(1))).total() < 15


# A full batch, another, the partial one, and one at the next learning rate.
STEPS = [(1, 3), (1, 4), (1, 5), (3, 0)]


def test_replays_are_the_eager_steps_and_resume_exactly(pretended, trainer_of):
    eager = take_steps(trainer_of(graph=False), STEPS)
    assert pretended.replays == 0
    torch.testing.assert_close(take_steps(trainer_of(), STEPS), eager, rtol=0, atol=0)
    assert pretended.replays == 3 + 2 * TRIALS

    saved, resumed = take_steps(trainer_of(graph=False), STEPS[:1]), trainer_of()
    for name, value in resumed.state().items():
        value.copy_(saved[name].to(CUDA))
    torch.testing.assert_close(take_steps(resumed, STEPS[1:]), eager, rtol=0, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("model", ["Divisive", "DivisiveBatch", "DivisiveGroup", "DivisiveLayer", "LRN"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_real_gpu_replays_its_steps(trainer_of, model, precision):
    replayed, eager = (take_steps(trainer_of(model, precision, graph=graph), STEPS) for graph in (True, False))
    torch.testing.assert_close(replayed["sums"][1], eager["sums"][1], rtol=0.02, atol=0)


def with_the_captured_dropout(graph, replay=Graph.replay):
    graph.tape = [
        entry for entry in graph.tape if "bernoulli" not in entry[0].name() and "empty" not in entry[0].name()
    ]
    replay(graph)


def reading_a_value(layer, a, forward=DivisiveNorm.forward):
    return forward(layer, a) + 0 * layer.k.item()


@pytest.mark.parametrize(
    ("owner", "name", "fault", "reason"),
    [
        (Graph, "replay", with_the_captured_dropout, "from those of a step"),
        (DivisiveNorm, "forward", reading_a_value, "the host waits"),
    ],
)
def test_a_graph_that_fails_is_left_with_one_message(
    pretended, trainer_of, monkeypatch, reasons, owner, name, fault, reason
):
    monkeypatch.setattr(owner, name, fault)
    reasons.append(reason)
    found, eager = (take_steps(trainer_of(graph=graph), STEPS[1::2]) for graph in (True, False))
    torch.testing.assert_close(found, eager, rtol=0, atol=0)


def test_a_users_layer_is_never_replayed(pretended, small_run, packed, reasons):
    """Its Python may count steps or draw numbers, which a replay would skip and no short check would notice."""
    recipe = small_run().recipe
    recipe = recipe.model_copy(update={"network": recipe.network.model_copy(update={"norms": ("torch.nn:PReLU",)})})
    reasons.append("torch.nn:PReLU")
    take_steps(Trainer(recipe, 0, Batches(packed, "train", CUDA), "float32"), STEPS[:2])
    assert pretended.replays == 0


def test_a_whole_run_is_the_cpus(small_run, packed, monkeypatch):
    """Calibration, scoring, saving and the probe mix no devices."""
    on_cpu, on_gpu = (small_run("Divisive", results=name, epochs=1, batch_size=16) for name in ("cpu", "gpu"))
    train(on_cpu, packed, device="cpu", threads=1)
    monkeypatch.setattr(hardware, "set_up", lambda *_: CUDA)
    with pretend_cuda() as gpu:
        train(on_gpu, packed, device="cuda", threads=1, save_every_seconds=0)
    assert gpu.replays == 2 + TRIALS and read_record(on_gpu.folder).hardware["device"] == "cuda"
    torch.testing.assert_close(*(load_model(run.folder).state_dict() for run in (on_gpu, on_cpu)), rtol=0, atol=0)
