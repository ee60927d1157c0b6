"""What each way of calling does. Repro scripts copy these functions, so they use only torch.

A function takes the arguments that it names, out of `handles`, `call`, `tensors` (by name),
`collective`, `device`, `device_module`, `flush` and `timeout`. One that waits returns its
complaint, if it has one.
"""

import concurrent.futures
import datetime
import time
from collections.abc import Callable
from typing import Any

import torch

from collcheck.worker.errors import call_method

Tensors = dict[str, torch.Tensor]
NEVER_COMPLETED = "is_completed() stayed False"


def value_of(handle: Any) -> Any:
    return call_method(handle, "wait")


def wait(handles: list[Any]) -> None:
    for handle in handles:
        value_of(handle)


def wait_again(handles: list[Any]) -> str | None:
    try:
        wait(handles)
    except Exception as error:
        return f"the first wait() returned, and the second raised {error!r:.200}"
    return None


def wait_twice(handles: list[Any]) -> str | None:
    wait(handles)
    return wait_again(handles)


def overwrite_between_waits(
    handles: list[Any], tensors: Tensors, flush: Callable[[], None]
) -> str | None:
    """Once wait() has returned, the tensors are the caller's again."""
    wait(handles)
    flush()
    views = {name: writable(tensor) for name, tensor in tensors.items()}
    results = {name: view.clone() for name, view in views.items()}
    for view in views.values():
        view.zero_()
    complaint = wait_again(handles)
    for name, view in views.items():
        if view.cpu().to(torch.bool).any():
            complaint = f"a second wait() undid the caller's write to `{name}`"
        view.copy_(results[name])
    return complaint


def writable(tensor: torch.Tensor) -> torch.Tensor:
    """torch does not copy into a tensor that requires a gradient, or into an expanded one."""
    view = tensor.detach() if tensor.requires_grad else tensor
    if 0 in view.stride():
        return view[tuple(slice(None if stride else 1) for stride in view.stride())]
    return view


def is_completed(handle: Any) -> bool:
    """torch's coalesced calls hand back a future in place of a Work."""
    if isinstance(handle, torch.Future):
        return bool(call_method(handle, "done"))
    return bool(call_method(handle, "is_completed"))


def peek_then_wait(handles: list[Any]) -> None:
    for handle in handles:
        is_completed(handle)
        value_of(handle)


def poll(handles: list[Any], tensors: Tensors, timeout: float) -> str | None:
    """A call that failed is completed too, and only wait() says so. What it writes is undone."""
    deadline = time.monotonic() + timeout
    while not all(map(is_completed, handles)):
        if time.monotonic() > deadline:
            wait(handles)
            return NEVER_COMPLETED
        time.sleep(0.0002)
    if not all(map(is_completed, handles)):
        return "is_completed() was True, and then False again"
    # On a device, a future is done once its work is queued, and only wait() orders the streams.
    wait([handle for handle in handles if isinstance(handle, torch.Future)])
    results = {name: writable(tensor).clone() for name, tensor in tensors.items()}
    wait(handles)
    for name, result in results.items():
        writable(tensors[name]).copy_(result)
    return None


def wait_for_future(handles: list[Any], tensors: Tensors, collective: str) -> str | None:
    for handle in handles:
        future = handle if isinstance(handle, torch.Future) else call_method(handle, "get_future")
        if not hasattr(future, "wait"):
            wait(handles)
            return f"get_future() returned a {type(future).__name__}, not a future"
        value = value_of(future)
        # DDP's communication hooks take the result from the future, not from the tensor.
        if collective == "all_reduce" and len(handles) == 1:
            (tensor,) = tensors.values()
            held = value[0] if isinstance(value, list | tuple) and value else value
            if tensor.is_complex() and torch.is_tensor(held) and not held.is_complex():
                tensor = torch.view_as_real(tensor.resolve_conj())  # as torch hands it to a backend
            if tensor.is_neg():
                continue  # torch hands the backend a copy, and the tensor's values show that
            if held is not tensor and not (torch.is_tensor(held) and torch.equal(held, tensor)):
                return "the future of all_reduce holds something other than the result"
    return None


def wait_with_timeout(handles: list[Any]) -> None:
    for handle in handles:
        if isinstance(handle, torch.Future):
            value_of(handle)
            continue
        try:
            call_method(handle, "wait", datetime.timedelta(days=1))
        except Exception:
            value_of(handle)  # if this returns, the call has run, and only the timeout was refused
            raise


def on_another_thread(call: Callable[[], Any], device: torch.device, device_module: Any) -> Any:
    """As in a backward pass. The current device belongs to the thread, so it is set there."""

    def on_the_thread() -> Any:
        has_index = device.type != "cpu" and device.index is not None
        if has_index and hasattr(device_module, "set_device"):
            device_module.set_device(device.index)
        return call()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(on_the_thread).result()


def side_stream(device_module: Any) -> Any:
    return device_module.stream(device_module.Stream())


def after_other_work(call: Callable[[], Any], tensors: Tensors, device: torch.device) -> Any:
    """The values arrive behind other work, so a call that ignores the stream reads zeros."""
    views = [writable(tensor) for tensor in tensors.values()]
    values = [view.clone() for view in views]
    for view in views:
        view.zero_()
    busy = torch.ones(2048, 2048, device=device)
    for _ in range(16):
        busy = busy @ busy / 2048
    for view, value in zip(views, values, strict=True):
        view.copy_(value)
    return call()


def in_a_block(call: Callable[[], Any], group: Any, **options: Any) -> Any:
    """Make the calls under torch's coalescing manager. A rank outside the group has none."""
    c10d = torch.distributed.distributed_c10d
    group = group or c10d._get_default_group()
    if c10d._rank_not_in_group(group):
        return call()
    try:
        with c10d._coalescing_manager(group, **options) as manager:
            call()
    finally:
        # After an exception torch goes on collecting calls, which `coalescing/after` shows.
        c10d._world.pg_coalesce_state.pop(group, None)
    return manager.wait() if options else None


def blocking_block(call: Callable[[], Any], group: Any, device: torch.device) -> None:
    in_a_block(call, group)


def async_block(call: Callable[[], Any], group: Any, device: torch.device) -> None:
    in_a_block(call, group, async_ops=True)


def device_block(call: Callable[[], Any], group: Any, device: torch.device) -> None:
    """With a device, the backend itself is told where the block starts and ends."""
    in_a_block(call, group, device=device, async_ops=True)
