"""A stand-in for mpirun or xlarun: `launch.py N SCRIPT`. Each rank gets a process group."""

import os
import subprocess
import sys

size, script = int(sys.argv[1]), sys.argv[2]
for rank in range(size):
    environment = os.environ | {"PMI_RANK": str(rank)}
    subprocess.Popen([sys.executable, script], env=environment, start_new_session=True)
for _ in range(size):
    if os.wait()[1]:
        sys.exit("a rank died")
