# Written by `collcheck repro`.
#
# CRASH  roots/scatter/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule call.survives: No call ends a rank's process.
# Seen:
#   ranks 0, 1, 2 were killed by SIGABRT
#     Fatal Python error: Aborted
#     its last output:
#     2027-01-01 06:26:49.938341: E external/xla/xla/service/rendezvous.cc:100] [id=0] This thread has been waiting for `reduce scatter RendezvousKey{run_id=RunId: 0, global_devices=[0,1,2], num_local_participants=3, collective_op_kind=cross_replica, op_id=1}` for 5 seconds and may be stuck. Expected 3 threads to join the rendezvous, but not all of them arrived on time.
#     2027-01-01 06:26:49.938383: E external/xla/xla/service/rendezvous.cc:100] [id=1] This thread has been waiting for `reduce scatter RendezvousKey{run_id=RunId: 0, global_devices=[0,1,2], num_local_participants=3, collective_op_kind=cross_replica, op_id=0}` for 5 seconds and may be stuck. Expected 3 threads to join the rendezvous, but not all of them arrived on time.
#     2027-01-01 06:26:49.938405: E external/xla/xla/service/rendezvous.cc:100] [id=0] This thread has been waiting for `reduce scatter RendezvousKey{run_id=RunId: 0, global_devices=[0,1,2], num_local_participants=3, collective_op_kind=cross_replica, op_id=0}` for 5 seconds and may be stuck. Expected 3 threads to join the rendezvous, but not all of them arrived on time.
#     2027-01-01 06:26:59.938526: F external/xla/xla/service/rendezvous.cc:127] [id=0] Termination timeout for `reduce scatter RendezvousKey{run_id=RunId: 0, global_devices=[0,1,2], num_local_participants=3, collective_op_kind=cross_replica, op_id=1}` of 10 seconds exceeded. Exiting to ensure a consistent program state. Expected 3 threads to join the rendezvous, but only 1 of them arrived on time.
#     2027-01-01 06:26:59.938586: F external/xla/xla/service/rendezvous.cc:127] [id=1] Termination timeout for `reduce scatter RendezvousKey{run_id=RunId: 0, global_devices=[0,1,2], num_local_participants=3, collective_op_kind=cross_replica, op_id=0}` of 10 seconds exceeded. Exiting to ensure a consistent program state. Expected 3 threads to join the rendezvous, but only 2 of them arrived on time.
#
# This failure could not be put into a script that needs only torch, so this one runs the cell.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import os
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
    if os.environ.get("GLOO_SOCKET_IFNAME"):
        command.append("--env=GLOO_SOCKET_IFNAME")  # your own choice of interface
    if os.environ.get("NCCL_SOCKET_IFNAME"):
        command.append("--env=NCCL_SOCKET_IFNAME")  # your own choice of interface
    sys.exit(subprocess.call([*command, "--out", folder]))
