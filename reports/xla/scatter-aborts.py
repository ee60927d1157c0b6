# Written by `collcheck repro`.
#
# CRASH  roots/scatter/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule call.survives: No call ends a rank's process.
# Seen:
#   ranks 0, 1, 2 were killed by SIGABRT
#     2026-12-25 13:33:48.680818: E external/xla/xla/service/rendezvous.cc:100] [id=0] This thread has been waiting for `reduce scatter RendezvousKey{run_id=RunId: 0, global_devices=[0,1,2], num_local_participants=3, collective_op_kind=cross_replica, op_id=0}` for 5 seconds and may be stuck. Expected 3 threads to join the rendezvous, but not all of them arrived on time.
#     2026-12-25 13:33:48.680930: E external/xla/xla/service/rendezvous.cc:100] [id=0] This thread has been waiting for `reduce scatter RendezvousKey{run_id=RunId: 0, global_devices=[0,1,2], num_local_participants=3, collective_op_kind=cross_replica, op_id=1}` for 5 seconds and may be stuck. Expected 3 threads to join the rendezvous, but not all of them arrived on time.
#     2026-12-25 13:33:48.680946: E external/xla/xla/service/rendezvous.cc:100] [id=1] This thread has been waiting for `reduce scatter RendezvousKey{run_id=RunId: 0, global_devices=[0,1,2], num_local_participants=3, collective_op_kind=cross_replica, op_id=0}` for 5 seconds and may be stuck. Expected 3 threads to join the rendezvous, but not all of them arrived on time.
#     2026-12-25 13:33:58.681165: F external/xla/xla/service/rendezvous.cc:127] [id=0] Termination timeout for `reduce scatter RendezvousKey{run_id=RunId: 0, global_devices=[0,1,2], num_local_participants=3, collective_op_kind=cross_replica, op_id=1}` of 10 seconds exceeded. Exiting to ensure a consistent program state. Expected 3 threads to join the rendezvous, but only 1 of them arrived on time.
#     Fatal Python error: Aborted
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "collcheck", "run", "--no-known-defects", "-n", "0"]
    command.append("--select=roots/scatter/ranks=3")
    command.append("--target=xla")
    command.append("--ranks=3")
    command.append("--tier=smoke")
    command.append("--seed=0")
    command.append("--case-timeout=30")
    sys.exit(subprocess.call([*command, "--out", folder]))
