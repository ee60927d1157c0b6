"""What the workloads need of torch inside a rank, in whichever release it has."""

import pkgutil
from typing import Any

from collcheck.testing import Array, MissingApiError, current_rank, on_device, on_host


def api(*names: str) -> Any:
    """The first of these MODULE:NAME under torch.distributed that exists."""
    import torch

    for name in names:
        try:
            return pkgutil.resolve_name(f"torch.distributed.{name}")
        except (ImportError, AttributeError):
            continue
    raise MissingApiError(f"torch {torch.__version__} has no {names[0].replace(':', '.')}")


def require_torch(release: str, feature: str) -> None:
    """For what an older torch has under the same name, but cannot do."""
    import torch

    if torch.__version__ < release:
        raise MissingApiError(f"torch {torch.__version__} has no {feature}")


def world_group() -> Any:
    import torch

    return torch.distributed.group.WORLD


def tensor_of(values: Array, dtype: str = "float32") -> Any:
    import torch

    host = values.astype("int64" if dtype == "int64" else "float32")
    return on_device(host).to(getattr(torch, dtype))


def leaf_of(values: Array, dtype: str = "float32") -> Any:
    return tensor_of(values, dtype).requires_grad_()


def local_values(tensor: Any) -> Any:
    """This rank's part of a tensor, read without any collective. None stays None."""
    if tensor is None:
        return None
    return on_host(tensor.to_local() if hasattr(tensor, "to_local") else tensor)


def linear_of(weight: Array, bias: Array | None = None) -> Any:
    import torch

    outputs, inputs = weight.shape
    layer = torch.nn.Linear(inputs, outputs, bias is not None, device=current_rank().device)
    layer.weight = torch.nn.Parameter(tensor_of(weight))
    if bias is not None:
        layer.bias = torch.nn.Parameter(tensor_of(bias))
    return layer
