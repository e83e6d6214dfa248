"""`python -m drills.fuzzing.run mutate|stretch TARGET SECONDS`, in a folder that holds `corpus/`.

`mutate` is atheris, guided by the coverage of our own code. Its inputs are too short to show a
quadratic cost, so `stretch` repeats pieces of what it kept. Both carry on after a fault, leave the
shortest input for each place in `faults/`, and write their counts to MODE.json.
"""

import json
import os
import random
import resource
import signal
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

import atheris
from django.conf import settings

from drills.fuzzing.tokens import TOKENS

ROOT = str(Path(__file__).parents[2])
OURS = ["core", "ingestion", "mailqueue"]
LONGEST_SECONDS = 3  # of processor time, like every time here
NOTICEABLE_SECONDS = 0.05
STRETCHED_BYTES = (7_500, 45_000)  # just under the lengths at which a link and a notice are cut
QUADRATIC = 10  # four times the input costs 4 times as much if linear, and 16 if quadratic


class TooSlow(BaseException):
    """Not an Exception, so that no handler in a parser can swallow it."""


class Run:
    def __init__(self, mode, target, seconds):
        self.mode, self.target = mode, target
        self.inputs, self.slowest, self.faults = 0, 0.0, {}
        self.busy_at = ""
        for seed in Path("corpus").glob("seed-*0"):
            target(seed.read_bytes())  # what is loaded on first use is no input's cost
        self.ends_at = time.process_time() + seconds
        signal.signal(signal.SIGPROF, self._on_tick)

    def attempt(self, data):
        """Returns the time that it took."""
        if time.process_time() > self.ends_at:
            self._finish()
        self.inputs += 1
        self.started = time.thread_time()
        try:
            signal.setitimer(signal.ITIMER_PROF, NOTICEABLE_SECONDS / 2, NOTICEABLE_SECONDS)
            self.target(data)
        except (Exception, TooSlow) as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            place = _place(traceback.walk_tb(error.__traceback__))
            self.note(f"{type(error).__name__} at {place}", data)
        signal.setitimer(signal.ITIMER_PROF, 0)
        spent = time.thread_time() - self.started
        self.slowest = max(self.slowest, spent)
        return spent

    def note(self, fault, data):
        if len(data) < self.faults.get(fault, sys.maxsize):
            self.faults[fault] = len(data)
            Path("faults", fault).write_bytes(data)

    def _on_tick(self, number, frame):
        self.busy_at = _place(reversed(list(traceback.walk_stack(frame))))
        if time.thread_time() - self.started > LONGEST_SECONDS:
            raise TooSlow

    def _finish(self):
        counts = {
            "inputs": self.inputs,
            "slowest_ms": round(1000 * self.slowest),
            "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        }
        Path(f"{self.mode}.json").write_text(json.dumps(counts))
        os._exit(0)  # libFuzzer can only stop by the wall clock


def mutate(run):
    options = ["-seed=1", "-max_len=8000", "-dict=tokens", "-rss_limit_mb=1024", "-timeout=1200"]
    atheris.Setup([sys.argv[0], "corpus", *options], lambda data: run.attempt(data) and None)
    atheris.Fuzz()


def stretch(run):
    dice = random.Random(1)
    corpus = [path.read_bytes() for path in sorted(Path("corpus").iterdir())]
    while True:
        data, size = dice.choice(corpus), dice.choice(STRETCHED_BYTES)
        at = dice.randrange(len(data) + 1)
        own_piece = data[at : at + dice.choice((1, 2, 3, 5, 8, 13, 40))] or b" "
        piece = dice.choice((own_piece, b"".join(dice.sample(TOKENS, dice.randint(1, 2)))))
        # Each differs from the others, as the parsers remember answers.
        long, short, long_again = (
            data[:at] + piece * (length // len(piece)) + data[at:]
            for length in (size, size // 4, size - 40)
        )
        if (spent := run.attempt(long)) > NOTICEABLE_SECONDS:
            place, limit = run.busy_at, max(NOTICEABLE_SECONDS, QUADRATIC * run.attempt(short))
            if spent > limit and run.attempt(long_again) > limit:
                run.note(f"Quadratic at {place}", long)


def _place(frames):
    """The innermost line of the project."""
    lines = [(frame.f_code.co_filename, line) for frame, line in frames]
    ours = [(name, line) for name, line in lines if name.startswith(ROOT) and name != __file__]
    ours = [(name, line) for name, line in ours if "site-packages" not in name] or lines
    return f"{Path(ours[-1][0]).name}:{ours[-1][1]}"


def main(mode, name, seconds):
    settings.configure(USE_I18N=False)
    if mode == "mutate":
        with atheris.instrument_imports(include=OURS):
            import_module("drills.fuzzing.targets")
    targets = import_module("drills.fuzzing.targets")
    targets.expose_crashes()
    Path("faults").mkdir(exist_ok=True)
    {"mutate": mutate, "stretch": stretch}[mode](Run(mode, getattr(targets, name), float(seconds)))


if __name__ == "__main__":
    main(*sys.argv[1:])
