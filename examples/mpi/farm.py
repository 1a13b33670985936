"""Rank 0 hands out work to whichever rank asks, which counts primes.

mpirun -n 4 longpole record -o run -- python farm.py
"""

from array import array

from mpi4py import MPI

RESULT, WORK, STOP = 1, 2, 3
TASKS, NUMBERS_A_TASK = 12, 500

world = MPI.COMM_WORLD
number, status = array("q", [0]), MPI.Status()

if world.rank == 0:
    primes, messages = 0, 0
    for task in range(TASKS + world.size - 1):
        world.Recv(number, MPI.ANY_SOURCE, RESULT, status)
        primes += number[0]
        number[0] = task * NUMBERS_A_TASK
        world.Send(number, status.source, WORK if task < TASKS else STOP)
        messages += 2
    print(f"{messages} messages, {messages * number.itemsize} bytes, {primes} primes")
else:
    while True:
        world.Sendrecv_replace(number, 0, RESULT, 0, MPI.ANY_TAG, status)
        if status.tag == STOP:
            break
        candidates = range(max(number[0], 2), number[0] + NUMBERS_A_TASK)
        number[0] = sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in candidates)
