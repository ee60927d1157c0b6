"""JAX's collectives on the CPU, with one process a rank. Tensors come and go through DLPack."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import torch
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import _jax
from torch.utils.dlpack import from_dlpack

_AXIS = "ranks"
_BY_RANK = PartitionSpec(_AXIS)
_REDUCTIONS = {"SUM": lax.psum, "MIN": lax.pmin, "MAX": lax.pmax}


@cache
def _compiled(mesh: Mesh, collective: Callable[..., Any], **options: Any) -> Any:
    def on_one_rank(block: Any) -> Any:
        return collective(block[0], _AXIS, **options)[None]

    return jax.jit(jax.shard_map(on_one_rank, mesh=mesh, in_specs=_BY_RANK, out_specs=_BY_RANK))


def _check_reduction(tensor: torch.Tensor, op: str, available: tuple[str, ...]) -> None:
    if op not in available:
        raise NotImplementedError(f"JAX has no {op} in this collective")
    if op == "SUM" and tensor.dtype == torch.bool:
        raise NotImplementedError("JAX's sum of bool is a count in int32, as it documents")


class Jax:
    def __init__(self, context: Any) -> None:
        # JAX has no setting for this. Its gloo would listen on the address of the host's name.
        _jax.make_gloo_tcp_collectives = partial(
            _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
        )
        address = f"127.0.0.1:{context.ports[0]}"
        jax.distributed.initialize(
            address,
            context.size,
            context.rank,
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
        self.mesh = Mesh(jax.devices(), (_AXIS,))

    def _run(self, tensor: torch.Tensor, collective: Any, **options: Any) -> torch.Tensor:
        """Each rank's tensor is one row of a global array, and so is its result."""
        rows = jax.make_array_from_single_device_arrays(
            (self.mesh.size, *tensor.shape),
            NamedSharding(self.mesh, _BY_RANK),
            [jax.dlpack.from_dlpack(tensor[None])],
        )
        results = _compiled(self.mesh, collective, **options)(rows)
        return from_dlpack(results.addressable_data(0).block_until_ready())[0]

    def all_reduce(self, tensor: torch.Tensor, op: str) -> torch.Tensor:
        _check_reduction(tensor, op, tuple(_REDUCTIONS))
        return self._run(tensor, _REDUCTIONS[op])

    def reduce_scatter(self, tensor: torch.Tensor, op: str) -> torch.Tensor:
        _check_reduction(tensor, op, ("SUM",))
        return self._run(tensor, lax.psum_scatter, tiled=True)

    def all_gather(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._run(tensor, lax.all_gather, tiled=tensor.dim() > 0)

    def all_to_all(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._run(tensor, lax.all_to_all, split_axis=0, concat_axis=0, tiled=True)

    def versions(self) -> dict[str, str]:
        return {"jax": jax.__version__}

    def close(self) -> None:
        jax.distributed.shutdown()
