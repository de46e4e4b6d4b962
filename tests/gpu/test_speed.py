"""Both NCCL back ends, the CUDA kernels, and the speed faults, on one real GPU."""

import pytest

import ringcheck
from ringcheck.cluster.spec import resolve_cluster
from ringcheck.lab import build_scenario
from ringcheck.node.collectives.patterns import COLLECTIVES
from ringcheck.session import open_private
from ringcheck.steps.allreduce.data import curve
from ringcheck.steps.shared.job import ceilings, ranks
from ringcheck.steps.training.data import Model
from support import hook_ranks
from support.reference import assert_transformer_equals_one_process

pytestmark = pytest.mark.gpu
BACKENDS = ["cupy", "torch"]
QUICK = {"max_bytes": 2**18, "localise": False, "budget_s": 1}


@pytest.fixture(scope="module")
def session():
    with open_private(resolve_cluster(lab="healthy", nodes=2)) as session:
        yield session


def patched(tmp_path, code):
    return hook_ranks(
        tmp_path / "hook", "sys.path.insert(0, os.path.dirname(os.environ['RINGCHECK_TASK']))\n" + code
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("collective", "dtype"),
    list(zip(COLLECTIVES, ["bfloat16", "float32", "float16", "bfloat16", "float16"], strict=True)),
)
def test_every_collective_is_right_and_can_be_a_graph(session, tmp_path, backend, collective, dtype):
    always_a_graph = (
        "from ringcheck_node.collectives import size_sweep\n"
        "size_sweep._LAUNCH_BOUND, size_sweep._BATCHES_S = 0, 0.3\n"
    )
    always_a_graph += "size_sweep._MAX_BATCHES = 1"
    result = session.allreduce(
        patched(tmp_path, always_a_graph), backend=backend, collective=collective, dtype=dtype, **QUICK
    )
    assert result.status == "pass", result
    assert ranks.transports(result.run) == ["Socket"]
    assert "libnccl.so" in ranks.libraries_loaded(result.run)[0]


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_transformer_equals_numpy_on_the_joined_batch(session, backend):
    result = session.training(backend=backend, model="small", steps=10)
    assert (result.status, result.run.options["backend"]) == ("pass", "nccl"), result
    assert_transformer_equals_one_process(result.run, tolerance=2e-3)


def test_training_compiles_one_module_and_none_of_cupys_own_kernels(session, tmp_path):
    result = session.training({"CUPY_CACHE_DIR": str(tmp_path)}, model="small", steps=10)
    assert result.status == "pass", result
    assert len(list(tmp_path.glob("*.cubin"))) == 1


def test_small_sizes_on_one_rank_run_as_graphs():
    with ringcheck.connect() as alone:
        run = alone.allreduce(max_bytes=2**16).run
    assert all(event["graph"] for event in ranks.rank_outcomes(run)[0].all("size"))
    (gpu,) = ranks.gpus_used(run)["localhost"]
    assert gpu.compute_capability >= 50
    assert isinstance(gpu.nvlinks, list)


def test_a_nearly_full_gpu_still_gives_an_answer():
    import cupy

    with ringcheck.connect() as alone:
        taken = cupy.cuda.runtime.malloc(cupy.cuda.runtime.memGetInfo()[0] - 5 * 2**30)
        try:
            swept, trained = alone.allreduce(max_bytes=2**32), alone.training()
        finally:
            cupy.cuda.runtime.free(taken)
    assert (swept.status, trained.status) == ("pass", "pass"), (swept, trained)
    assert curve(swept.run)[-1].size_bytes < 2**30
    assert "free" in repr(swept)
    assert Model.first_in(trained.run).batch < 64


def test_the_slow_node_is_named():
    with open_private(resolve_cluster(lab="slow-node", nodes=3)) as session:
        result = session.allreduce(**QUICK | {"localise": True})
        assert "438 MB of gradients would take" in session.training().verdict.summary
    culprits = build_scenario("slow-node", 3).culprits["slow-node"]
    assert (result.findings[0].id, result.status, result.findings[0].nodes) == (
        "slow-node",
        "fail",
        culprits,
    ), result
    assert ceilings.hardware(result.run).gb_s == 1.25


def test_a_slow_network_is_found_and_explains_slow_training():
    with open_private(resolve_cluster(lab="slow-network", nodes=2)) as session:
        assert session.allreduce(**QUICK | {"localise": True}).findings[0].id == "slow-network"
        result = session.training()
    assert (result.findings[0].id, result.status) == ("link-holds-training-back", "fail"), result
    assert "these 438 MB of gradients are predicted to hold you to" in result.verdict.summary


def test_the_straggler_is_named():
    with open_private(resolve_cluster(lab="straggler", nodes=2)) as session:
        first = session.training().findings[0]
    assert (first.id, first.nodes) == ("straggler", build_scenario("straggler", 2).culprits["straggler"])


def test_the_users_own_torch_job_runs(session):
    job = "import torch, torch.distributed as d; d.init_process_group('nccl'); t = torch.ones(1).cuda(); "
    result = session.run(f'python3 -c "{job}d.all_reduce(t); print(t.item()); d.destroy_process_group()"')
    assert result.status == "pass", result
    assert all("2.0" in each.output for each in ranks.rank_outcomes(result.run))
