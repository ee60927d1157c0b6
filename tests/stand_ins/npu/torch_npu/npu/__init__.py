"""The stand-in's `torch.npu`, with its task queue."""

import os
import threading
import time

import torch
from streamed import host
from streamed.device import Device

_HEARTBEAT = 0.05


class Npu(Device):
    type = "npu"
    visibility = "ASCEND_RT_VISIBLE_DEVICES"
    _is_queue_dead = False
    _is_claimed = False

    def get_device_name(self, index=None):
        return os.environ.get("STAND_IN_CHIP", "Ascend910B3")

    def narrowed(self, dtype, is_cast):
        narrows = is_cast or os.environ.get("STAND_IN_NARROWS")
        return torch.float32 if dtype == torch.float64 and narrows else dtype

    def fail_in_the_queue(self, operator, detail):
        if os.environ.get("TASK_QUEUE_ENABLE") == "0":
            raise RuntimeError(
                f"HCCL function error: {operator}, error code is 5\n"
                f"[ERROR] ERR02200 DIST call hccl api failed.\n{detail}"
            )
        self.fail(
            "The Inner error is reported as above. The process exits for this inner error, and"
            f" the current working operator name is {operator}.\n"
            "Since the operator is called asynchronously, the stacktrace may be inaccurate.\n"
            f"[ERROR] ERR00100 PTA call acl api failed.\n{detail}"
        )

    def accepts_work(self):
        if self.error and not self._is_queue_dead:
            self._is_queue_dead = True
            raise RuntimeError(self.error)
        return not self._is_queue_dead

    def claim(self):
        """Before a communicator is made. A file that stays behind tells when its holder died."""
        if self._is_claimed or not host.seconds("RELEASE"):
            return
        claim = host.file(f"claim {self.card}")
        if claim is None:
            raise RuntimeError("STAND_IN_RELEASE_SECONDS needs STAND_IN_HOST")
        if claim.exists() and time.time() < claim.stat().st_mtime + host.seconds("RELEASE"):
            raise RuntimeError(
                "HCCL function error: hcclCommInitRootInfoConfig, error code is 7\n"
                "[ERROR] ERR02200 DIST call hccl api failed.\n"
                "EJ0001: Failed to initialize the HCCP process."
                " Reason: Maybe the last training process is running.\n"
                "Solution: Wait for 10s after killing the last training process and try again."
            )
        claim.touch()
        self._is_claimed = True
        threading.Thread(
            target=self._renew, args=[os.open(claim, os.O_RDONLY)], daemon=True
        ).start()

    def release(self):
        if self._is_claimed:
            self._is_claimed = False
            host.file(f"claim {self.card}").unlink()

    def _renew(self, descriptor):
        while self._is_claimed:
            os.utime(descriptor)
            time.sleep(_HEARTBEAT)
        os.close(descriptor)


device = Npu()
