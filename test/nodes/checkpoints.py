"""An MPI program whose answer depends on every step of every rank. Rank 0 saves a checkpoint every ten steps, and when
any rank is told to stop. It goes no further than the step in the file `allowed`, so that a test can pick its moment."""
import json, os, signal, sys, time
from array import array
from pathlib import Path
from mpi4py import MPI

STEPS, MODULUS = 60, 1_000_003
world, shared = MPI.COMM_WORLD, Path(__file__).parent
checkpoint = shared / "checkpoint"
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))


def total(*numbers):
    """A blocking call would spin on a core for as long as a peer is lost."""
    sums = array("q", numbers)
    request = world.Iallreduce(MPI.IN_PLACE, sums)
    while not request.Test():
        time.sleep(0.005)
    return sums


def save():
    values = total(*(value if rank == world.rank else 0 for rank in range(world.size)))
    if world.rank == 0:
        (shared / "next").write_text(json.dumps([step, list(values)]))
        (shared / "next").rename(checkpoint)
    total(0)


step, values = json.loads(checkpoint.read_text()) if checkpoint.exists() else (0, range(1, world.size + 1))
value, told = values[world.rank], None
if world.rank == 0:
    print(f"attempt {os.environ['JOBSSH_ATTEMPT']} starts at step {step}", flush=True)
while step < STEPS:
    stopping, waiting, everyone = total(len(signals), step >= int((shared / "allowed").read_text() or 0), value)
    if stopping:
        save()
        sys.exit(1)
    if waiting:
        if world.rank == 0 and told != step:
            print(f"attempt {os.environ['JOBSSH_ATTEMPT']} waits at step {step}", flush=True)
        told = step
        time.sleep(0.2)
        continue
    value, step = (value * 31 + everyone + step) % MODULUS, step + 1
    if step % 10 == 0:
        save()
answer = total(value)[0]
if world.rank == 0:
    print("the answer is", answer, flush=True)
