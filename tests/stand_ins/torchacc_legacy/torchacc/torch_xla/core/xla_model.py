"""Today's torch_xla under the names of its first releases."""

import torch_xla
from torch_xla import runtime

xla_device = torch_xla.device
mark_step = torch_xla.sync
get_ordinal = runtime.global_ordinal
xrt_world_size = runtime.world_size
