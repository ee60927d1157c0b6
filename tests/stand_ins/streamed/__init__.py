"""What the stand-ins for HCCL and NCCL share: a device with streams, in Python and on the CPU.

Modelled on purpose:

- A call only queues its work. `wait()` holds the current stream and not the host, and a read that
  is not ordered behind the call sees the old data. Futures are done at once.
- Communicators are made when they are first needed, block until every member has come, and take
  device memory. Unbatched messages get one more for each pair. A batch uses its group's.
- The library gets an address and a count, so it ignores the strides of what the checks let through.
- An exception between the start and the end of a batch leaves the library collecting calls.

Not modelled: a send does not wait for its receive; an operator runs on the host once its stream is
free; a communicator's set-up ends at the group's timeout; tensors are of a subclass, and so is the
process group, which therefore bypasses torch's dispatcher. DataParallel, graph capture and
torch.compile are refused.

STAND_IN_DEVICES               how many the host has (4)
STAND_IN_START_SECONDS         what it costs a process to open its device (0)
STAND_IN_COMMUNICATOR_SECONDS  what each communicator costs (0)
STAND_IN_HOST                  a folder where devices are locked, and `worlds` and `communicators`
                               get a line for each that is made
"""
