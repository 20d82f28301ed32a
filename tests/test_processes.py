"""What takes more than one process: several hosts, exported programs and the compilation cache."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import cases
import jax
import numpy as np
import oracle
from checks import assert_equal, summable

WAVE = Path(__file__).parents[1] / "examples" / "wave_on_split_grid.py"

DATA_PARALLEL = """
import sys
import jax, jaxpad, numpy as np
jax.distributed.initialize(sys.argv[2], int(sys.argv[4]), int(sys.argv[6]))
mesh = jax.make_mesh((4,), ("batch",), (jax.sharding.AxisType.Auto,))
x = jax.device_put(np.arange(12.0).reshape(4, 3), jax.NamedSharding(mesh, jax.P("batch")))
gradient = jax.jit(jax.grad(lambda w, x: jaxpad.pad(w * x, (1, 2), "wrap", axes=1).sum()))
text = gradient.lower(np.ones(3), x).compile().as_text()
result = gradient(np.ones(3), x).addressable_data(0).tolist()
print("result", result, "jaxpad_cpu_sum" in text, "all-gather" in text)
"""


def run_all(commands, folder, **environment):
    """Runs Python with each list of arguments, all at once, and returns what each prints."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, *command], **options) for command in commands]
    try:
        outputs = [process.communicate(timeout=240)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(commands)
    return outputs


def run_on_two_hosts(command, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    shared = [*command, "--coordinator", address, "--processes", "2", "--process-id"]
    return run_all([[*shared, "0"], [*shared, "1"]], folder, JAX_NUM_CPU_DEVICES="2")


def test_a_data_parallel_gradient_across_processes(tmp_path):
    for output in run_on_two_hosts(["-c", DATA_PARALLEL], tmp_path):
        # Each column's sum, times its two readers.
        assert "result [36.0, 44.0, 52.0] True False" in output


def test_halos_across_processes_give_the_single_device_result(tmp_path):
    command = [WAVE, "--size", "32"]
    (alone,), (split, _) = run_all([command], tmp_path), run_on_two_hosts(command, tmp_path)
    assert "2 x 2, in 2 processes" in split
    errors = [
        list(map(float, re.search(r"(\S+) before, (\S+) after", text).groups()))
        for text in (alone, split)
    ]
    np.testing.assert_allclose(*errors, rtol=1e-3)
    assert errors[0][1] < errors[0][0] / 2


def test_an_exported_gradient_runs_without_jaxpad(tmp_path):
    case = cases.FAMILIES[1]
    gradient = jax.grad(lambda xs: (jax.vmap(case.forward)(xs) ** 2).sum() / 2)
    xs = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("n"), *case.shape), np.float32)
    exported = jax.export.export(jax.jit(gradient), platforms=["cpu", "tpu"])(xs)
    (tmp_path / "program").write_bytes(exported.serialize())
    x = summable(case.shape, np.float32)
    np.save(tmp_path / "x.npy", x[None])
    program = """
import sys
sys.modules["jaxpad"] = None
import jax, numpy as np
exported = jax.export.deserialize(bytearray(open("program", "rb").read()))
np.save("y.npy", exported.call(np.load("x.npy")))
"""
    run_all([["-c", program]], tmp_path)
    wanted = oracle.add_back(oracle.take(x, case.sources), case.sources, case.shape)
    assert_equal(np.load(tmp_path / "y.npy")[0], wanted.astype(np.float32))


def test_the_compilation_cache_serves_a_second_process_but_not_another_version(tmp_path):
    program = """
import sys
import jax, jaxpad, numpy as np
if sys.argv[1:]:
    jaxpad._backends.native._TARGET_SUFFIX = sys.argv[1]
    jaxpad._backends.native.load("cpu", "cpu")
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
result = jax.jit(lambda x: jaxpad.pad(x, 1, "wrap", implementation="native"))(np.arange(3))
print(result.tolist(), "/jax/compilation_cache/cache_hits" in events)
"""
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    outputs = [
        run_all([["-c", program, *more]], tmp_path, **settings)[0] for more in ([], [], ["v0"])
    ]
    assert outputs == [f"[2, 0, 1, 2, 0] {hit}\n" for hit in (False, True, False)]
