"""torch's MPI backend, which takes its ranks from the MPI library and needs no store."""

import ctypes
import os
from contextlib import suppress

import torch
import torch.distributed as dist

from collcheck.worker.adapter import Adapter

_LONGEST_VERSION = 8192  # MPICH's MPI_MAX_LIBRARY_VERSION_STRING; Open MPI's is shorter


class MpiAdapter(Adapter):
    def join(self) -> None:
        if not dist.is_mpi_available():
            raise RuntimeError(f"torch {torch.__version__} was built without MPI")
        # Killed ranks leave Open MPI's shared memory behind. Here it goes with the world's folder.
        folder = os.path.dirname(self.assignment.supervisor)
        os.environ.setdefault("OMPI_MCA_btl_sm_backing_directory", folder)
        dist.init_process_group("mpi", timeout=self.timeout)
        found = dist.get_rank(), dist.get_world_size()
        expected = self.assignment.rank, self.assignment.size
        if found != expected:
            # The launcher of another MPI starts processes that each take themselves for rank 0.
            raise RuntimeError(
                f"MPI reports (rank, size) as {found}, not {expected};"
                " does the launcher belong to the MPI that torch was built with?"
            )

    def versions(self) -> dict[str, str]:
        """Asked of the library that torch has loaded, which need not be the one on the PATH."""
        text, length = ctypes.create_string_buffer(_LONGEST_VERSION), ctypes.c_int()
        with suppress(OSError, AttributeError):
            ctypes.CDLL(torch._C.__file__).MPI_Get_library_version(text, ctypes.byref(length))
        version = text.value.decode(errors="replace").replace("\n", ",").partition(",")[0]
        return {"mpi": " ".join(version.split())} if version else {}
