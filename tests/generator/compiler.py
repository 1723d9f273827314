"""Judges Triton's compiler on generated kernels, by running its PTX on the model of the GPU."""

import json
import multiprocessing
import os
import re
import tempfile
from pathlib import Path

from tilesim import _core
from tilesim._triton import on_model

KERNELS_FOR_A_WORKER = 200  # as the compiler leaks
MOST_SECONDS = 60
CANNOT_COMPILE = "Triton cannot compile it"


def verdict_of(case, report):
    """Compiles once, and in this process: forks and the search for remedies would take most of the time."""
    requests = []

    def answer(request):
        requests.append(request)
        try:
            return on_model.compile_here(json.loads(request)).encode() if len(requests) == 1 else b"{}"
        except RuntimeError:
            os._exit(1)

    on_model.answer = answer
    words = ["tilesim", "diff", "--ptx", "triton", "--threads", "1", "--timeout", "60", "--json", report]
    _core.run_command(tuple(map(os.fsencode, [*words, case])))
    document = json.loads(Path(report).read_text())
    return document["launches"][0] if document.get("launches") else None


def work(pipe, log):
    os.dup2(log.fileno(), 2)
    with tempfile.NamedTemporaryFile() as report:
        for _ in range(KERNELS_FOR_A_WORKER):
            pipe.send(verdict_of(pipe.recv(), report.name))


def cause_in(log):
    """Without the numbers and places that shrinking changes."""
    found = re.search(r"(Assertion|LLVM ERROR|error\[|error:|UNREACHABLE).*", log)
    return re.sub(r"(tensor|#\w+)<.*|\d+", "", found[0])[:200] if found else "it crashes"


class CompilerJudge:
    def __init__(self):
        self.worker, self.judged = None, 0

    def _start(self):
        self.stop()
        self.log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self.pipe, theirs = multiprocessing.Pipe()
        self.worker = multiprocessing.get_context("fork").Process(
            target=work, args=(theirs, self.log), daemon=True
        )
        self.worker.start()
        self.judged = 0

    def stop(self):
        if self.worker:
            self.worker.kill()
            self.worker.join()
            self.log.close()
        self.worker = None

    def _printed(self):
        self.log.seek(0)
        return self.log.read()

    def __call__(self, case, seed):
        """Returns what is wrong, or None."""
        if not self.worker or self.judged == KERNELS_FOR_A_WORKER:
            self._start()
        self.judged += 1
        self.log.truncate(0)
        self.pipe.send(case)
        try:
            if not self.pipe.poll(MOST_SECONDS):
                self.stop()
                return f"{CANNOT_COMPILE}: it does not end"
            launch = self.pipe.recv()
        except EOFError:
            cause = cause_in(self._printed())
            self.stop()
            return f"{CANNOT_COMPILE}: {cause}"
        if not launch:
            return f"its PTX stops: {cause_in(self._printed())}"
        return "its PTX differs" if launch["verdict"] == "differs" else None
