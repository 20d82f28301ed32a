"""Runs XLA's real GPU compiler for an H100, with no card and no driver. Nothing can be executed.

It needs JAX's CUDA 13 plugin, NVIDIA's nvcc wheel and jaxpad's CUDA module, with JAX_PLATFORMS=cpu:
otherwise the plugin looks for a card. Nothing is autotuned, so a real card may choose other
convolutions and products.
"""

import functools
import mmap
from collections.abc import Callable
from importlib import resources
from unittest import mock

import jax
from jax.experimental import topologies

from jaxpad._backends import native


@functools.cache
def devices(count: int = 1) -> list[jax.Device]:
    """The plugin holds a description of each card that it knows, as a C string."""
    library = resources.files("jax_plugins.xla_cuda13").joinpath("xla_cuda_plugin.so")
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as binary:
        name = binary.find(b'device_description_str: "NVIDIA H100 80GB HBM3"')
        if name == -1:
            raise LookupError(f"{library} does not describe an H100")
        start, end = binary.rfind(b"\0", 0, name) + 1, binary.find(b"\0", name)
        card = binary[start:end].decode()
    topology = topologies.get_topology_desc(
        platform="cuda", topology=f"1x1x{count}", target_config=card
    )
    return topology.devices


def compile_text(
    function: Callable[..., object], *arguments: object, whole: bool = True, **options: object
) -> str:
    """The optimised HLO. Arguments that are on no mesh go to one card. `options` are `jit`'s.

    Unless `whole`, the compiler stops once it has fused, which takes a tenth of the time.
    """

    def placed(x: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        sharding = getattr(x, "sharding", None)
        if not isinstance(sharding, jax.NamedSharding):
            sharding = jax.sharding.make_single_device_sharding(devices()[0])
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding)

    cuda = native.BACKENDS["cuda"]
    if not cuda.module:
        raise RuntimeError(cuda.unavailable_reason)
    # jaxpad must choose its routes as it would with a card.
    with mock.patch.dict(vars(cuda), unavailable_reason=None):
        lowered = jax.jit(function, **options).lower(*jax.tree.map(placed, arguments))
    flags: dict[str, str | bool] = {"xla_gpu_disable_gpuasm_optimizations": True}
    if not whole:
        flags["xla_gpu_experimental_early_exit"] = "EARLY_EXIT_POINT_AFTER_CONFIG_ASSIGNMENT"
    return lowered.compile(flags).as_text()
