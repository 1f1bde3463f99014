"""Runs benchmarks so that several build at once, and each is timed while nothing else works."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

READY = "ready to be timed"
NO_TIME = "did not fit in the budget"
POLL_SECONDS = 0.02


class Job(NamedTuple):
    workload: str
    simulator: str
    settings: str
    command: list[str]
    # Whether it prints READY once it is built, and then waits for a line of input.
    waits: bool


class Outcome(NamedTuple):
    job: Job
    result: dict[str, Any] | None
    problem: str = ""
    log: str = ""


class Limits(NamedTuple):
    at_once: int
    # For one job's build, and again for its timed runs.
    timeout: float
    # On the monotonic clock, for all jobs.
    deadline: float

    def have_run_out(self) -> bool:
        return time.monotonic() >= self.deadline


class Process:
    """A job, in a process group and a temporary folder of its own, so that stopping it leaves nothing behind."""

    def __init__(self, job: Job, limits: Limits) -> None:
        self.job, self.limits, self.problem = job, limits, ""
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.output, self.errors = Path(self.folder.name, "output"), Path(self.folder.name, "errors")
        # ANNarchy builds against the first Python on the path.
        path = f"{Path(job.command[0]).absolute().parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "TMPDIR": self.folder.name}
        with self.output.open("w") as output, self.errors.open("w") as errors:
            self.child = subprocess.Popen(
                job.command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                env=environment,
                process_group=0,
            )
        self.since = time.monotonic()

    def has_ended(self) -> bool:
        return self.child.poll() is not None

    def wait_until(self, done: Callable[[], bool]) -> None:
        while not done():
            if self.limits.have_run_out():
                self.problem = NO_TIME
            elif time.monotonic() - self.since > self.limits.timeout:
                self.problem = f"stopped after {self.limits.timeout:g} s"
            if self.problem:
                return self.stop()
            time.sleep(POLL_SECONDS)

    def await_build(self) -> None:
        self.wait_until(lambda: self.has_ended() or READY in self.output.read_text(errors="replace"))

    def take_turn(self) -> Outcome:
        self.since = time.monotonic()
        assert self.child.stdin
        with contextlib.suppress(BrokenPipeError):
            self.child.stdin.write(b"\n")
        self.wait_until(self.has_ended)
        return self.outcome()

    def outcome(self) -> Outcome:
        output, errors = (path.read_text(errors="replace").strip() for path in (self.output, self.errors))
        lines = [line for line in output.splitlines() if line.startswith("{")]
        if self.child.returncode == 0 and lines:
            with contextlib.suppress(json.JSONDecodeError):
                return Outcome(self.job, json.loads(lines[-1]))
        reason = errors.splitlines()[-1] if errors else "it gave no result"
        problem = self.problem or f"failed with status {self.child.returncode}: {reason}"
        return Outcome(self.job, None, problem, f"{output}\n{errors}".strip())

    def stop(self) -> None:
        if not self.has_ended():
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()

    def close(self) -> None:
        self.stop()
        self.folder.cleanup()


def waves(jobs: Sequence[Job], at_once: int) -> Iterator[list[Job]]:
    """Consecutive jobs, of which no more than `at_once` build ahead."""
    wave: list[Job] = []
    for job in jobs:
        if job.waits and sum(other.waits for other in wave) == at_once:
            yield wave
            wave = []
        wave.append(job)
    yield wave


def run_wave(wave: Sequence[Job], limits: Limits) -> Iterator[Outcome]:
    with contextlib.ExitStack() as stack:

        def start(job: Job) -> Process:
            return stack.enter_context(contextlib.closing(Process(job, limits)))

        ahead = {place: start(job) for place, job in enumerate(wave) if job.waits and not limits.have_run_out()}
        for process in ahead.values():
            process.await_build()
        for place, job in enumerate(wave):
            if place in ahead:
                yield ahead[place].take_turn()
            else:
                yield Outcome(job, None, NO_TIME) if limits.have_run_out() else start(job).take_turn()


def run_all(jobs: Sequence[Job], limits: Limits) -> Iterator[Outcome]:
    for wave in waves(jobs, limits.at_once):
        yield from run_wave(wave, limits)
