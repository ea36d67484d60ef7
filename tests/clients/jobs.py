"""Runs jobs side by side, one process a rank and all on GPU 0, and prints a line for each of their cases."""

import argparse
import ctypes
import faulthandler
import os
import re
import resource
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

UNFINISHED = "did not end"
GRACE_SECONDS = 3
# Tells a new interpreter which rank it is.
PLACE = "TUTTI_CLIENT_RANK"


class Rank:
    """One process of a job. All have the same folder and the same free port of 127.0.0.1."""

    def __init__(self, number: int, ranks: int, folder: Path, port: int) -> None:
        self.number, self.ranks, self.folder, self.port = number, ranks, folder, port
        self.log, self.record = folder / f"{number}.log", folder / f"{number}.cases"
        self.faults: list[str] = []

    def note(self, case: str, fault: str) -> None:
        with self.record.open("a") as record:
            record.write(f"{case}\t{' '.join(fault.split())}\n")

    def cases(self) -> dict[str, str]:
        """Gives each case that the rank has begun with its fault, which is empty if it passed."""
        lines = self.record.read_text().splitlines() if self.record.exists() else []
        return {case: fault for case, _, fault in (line.partition("\t") for line in lines)}

    @contextmanager
    def case(self, name: str) -> Iterator[None]:
        self.note(name, UNFINISHED)
        self.faults = []
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.faults.append(repr(error))
        self.note(name, "; ".join(self.faults))

    def expect(self, what: str, holds: bool) -> None:
        """Fails the case without leaving it, so that the ranks stay in step."""
        if not holds:
            self.faults.append(f"{what} is wrong")


@dataclass(frozen=True)
class Job:
    run: Callable[[Rank], None]
    ranks: int
    env: Mapping[str, str] = field(default_factory=dict)
    # With a pattern, the job must fail, and each rank that is not killed must print a match. It runs
    # outside MPS, where a process that dies in a kernel cannot harm the other jobs.
    failure: str = ""


def has_started_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD).cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)
    except OSError:
        return False


def play(job: Job, rank: Rank) -> NoReturn:
    faulthandler.enable()
    job.run(rank)
    sys.exit()


class Run:
    """A job that has been started."""

    def __init__(self, job: Job, logs: Path) -> None:
        self.job, self.name = job, job.run.__name__
        folder = Path(tempfile.mkdtemp(prefix=self.name + ".", dir=logs))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.ranks = [Rank(number, job.ranks, folder, port) for number in range(job.ranks)]
        self.started = self.last_exit = time.monotonic()
        self.statuses: dict[int, int] = {}
        needs_exec = has_started_driver()
        self.pids = [os.fork() or self.become(rank, needs_exec) for rank in self.ranks]

    def become(self, rank: Rank, needs_exec: bool) -> NoReturn:
        """A fork saves the imports, but the GPU driver does not survive one."""
        with rank.log.open("ab") as log:
            os.dup2(log.fileno(), sys.stdout.fileno())
            os.dup2(log.fileno(), sys.stderr.fileno())
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.environ.update(self.job.env, NCCL_DEBUG="INFO")
        if self.job.failure:
            os.environ["CUDA_MPS_PIPE_DIRECTORY"] = str(rank.folder)
        if needs_exec:
            os.environ[PLACE] = f"{self.name} {rank.number} {rank.port} {rank.folder}"
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
        play(self.job, rank)

    def living(self) -> list[int]:
        for pid in set(self.pids) - set(self.statuses):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                self.statuses[pid], self.last_exit = os.waitstatus_to_exitcode(status), time.monotonic()
        return [pid for pid in self.pids if pid not in self.statuses]

    def is_over(self) -> bool:
        """A job is also over soon after a rank has crashed, since the others may wait for it."""
        has_crashed = not self.job.failure and any(self.statuses.values())
        return not self.living() or has_crashed and time.monotonic() - self.last_exit > GRACE_SECONDS

    def stop(self) -> list[int]:
        """Makes the living ranks print their stacks and end, and returns their numbers."""
        stuck = self.living()
        for how in signal.SIGABRT, signal.SIGKILL:
            for pid in self.living():
                os.kill(pid, how)
            time.sleep(0.3 if stuck else 0)
        return [self.pids.index(pid) for pid in stuck]

    def ending_fault(self, rank: Rank) -> str:
        status, log = self.statuses[self.pids[rank.number]], rank.log.read_text(errors="replace")
        if not re.search(r"NCCL INFO Tutti: .*Init COMPLETE", log):
            return "Tutti made no communicator"
        if not self.job.failure:
            return f"status {status}" if status else ""
        if status == -signal.SIGKILL or status and re.search(self.job.failure, log):
            return ""
        return f"wanted a failure that matches {self.job.failure!r}, got status {status}"

    def finish(self) -> dict[str, str]:
        """Gives the first fault of each case on any rank. The last case is the job's end."""
        stuck = self.stop()
        faults: dict[str, str] = {}
        for rank in self.ranks:
            for case, fault in rank.cases().items():
                faults[case] = faults.get(case) or fault and f"rank {rank.number}: {fault}"
        endings = ((rank, UNFINISHED if rank.number in stuck else self.ending_fault(rank)) for rank in self.ranks)
        fault = next((f"rank {rank.number}: {fault}, see {rank.log}" for rank, fault in endings if fault), "")
        return faults | {f"end after {self.last_exit - self.started:.0f} s": fault}


def main(*jobs: Job) -> NoReturn:
    by_name = {job.run.__name__: job for job in jobs}
    if PLACE in os.environ:
        name, number, port, folder = os.environ[PLACE].split(" ", 3)
        play(by_name[name], Rank(int(number), by_name[name].ranks, Path(folder), int(port)))
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("names", nargs="*", help="of " + ", ".join(by_name))
    parser.add_argument("--logs", type=Path, default=Path(tempfile.gettempdir()), help="gets a folder for each job")
    parser.add_argument("--limit", type=float, default=90, help="seconds that a job may take")
    args = parser.parse_args()
    if unknown := set(args.names) - set(by_name):
        parser.error(f"there is no job {unknown.pop()}")
    runs = [Run(by_name[name], args.logs) for name in args.names or by_name]
    deadline = time.monotonic() + args.limit
    while not all([run.is_over() for run in runs]) and time.monotonic() < deadline:
        time.sleep(0.05)
    results = {f"{run.name}: {case}": fault for run in runs for case, fault in run.finish().items()}
    for name, fault in results.items():
        print(f"FAIL {name}: {fault[:400]}" if fault else f"ok {name}")
    sys.exit(any(results.values()))
