"""The forecast beside the rehearsal, for each kind of limit, and a rehearsal cut short."""

import json
import signal

import pytest

from tests.support.installation import Installation
from tests.support.rehearsal import Scratch, configure

STEADY = {"ramp_minutes": 0}
# Each is the signups, their minutes, the channels, other limits, and what should hold them up.
LAUNCHES = {
    "limit": (240, 0.5, [STEADY | {"per_second": 4}], {}, "rate"),
    "ramp": (300, 0.5, [{"per_second": 12, "ramp_from": 1, "ramp_minutes": 1.5}], {}, "ramp"),
    "overflow": (
        300,
        0.5,
        [STEADY | {"per_second": 4}, STEADY | {"per_second": 2, "overflow_after": 8}],
        {},
        "rate",
    ),
    "warm-up": (
        240,
        0.5,
        [
            STEADY | {"per_second": 10, "warm_up_plan": [80]},
            STEADY | {"per_second": 3, "overflow_after": None},
        ],
        {},
        "rate",
    ),
    "receiver": (240, 0.5, [STEADY | {"per_second": 14}], {"gmail": 2}, "receiver"),
    "stream": (240, 0.5, [STEADY | {"per_second": 14}], {"transactional": 4}, "stream"),
    "connections": (240, 0.5, [STEADY | {"connections": 2, "slowness": 0.5}], {}, "connections"),
    "launch-day": (5000, 10, [{"per_second": 14, "connections": 7}], {}, "ramp"),
}


@pytest.fixture
def installation(tmp_path):
    installed = Installation(tmp_path / "data")
    yield installed
    installed.run("stop")


@pytest.mark.parametrize("kind", LAUNCHES)
def test_the_forecast_is_within_a_tenth(installation, kind):
    signups, minutes, channels, rates, bottleneck = LAUNCHES[kind]
    configure(installation, channels, rates)
    process = installation.start("rehearse", "--signups", signups, "--minutes", minutes, "--json")
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    report = json.loads(output)
    told, real, http = report["forecast"], report["mail"], report["http"]
    names = ("time_to_drain", "p50_delay", "p95_delay", "worst_delay", "peak_depth")
    print(
        f"\n{kind}, forecast / rehearsal:", *(f"{n} {told[n]:.1f} / {real[n]:.1f};" for n in names)
    )
    print(
        f"off by {report['forecast_error']:+.1%}; HTTP p95 {1000 * http['p95']:.0f} ms; "
        f"machine {http['machine_busy']:.0%} busy; {real['channels']}"
    )
    assert (http["accepted"], real["sent"]) == (signups, signups)
    assert told["time_to_drain"] > 1.15 * 60 * minutes, "the queue must outlast the signups"
    assert told["time_to_drain"] == pytest.approx(real["time_to_drain"], rel=0.1)
    assert told["bottleneck"]["kind"] == real["bottleneck"]["kind"] == bottleneck


@pytest.mark.parametrize(
    ("victims", "stop"),
    [
        (["command"], signal.SIGINT),
        (["command"], signal.SIGKILL),
        (["keeper"], signal.SIGKILL),
        (["director"], signal.SIGKILL),
        (["keeper", "command", "director"], signal.SIGKILL),
    ],
    ids=lambda value: getattr(value, "name", None) or "+".join(value),
)
def test_nothing_outlives_a_rehearsal_ended_in_the_rush(tmp_path, victims, stop):
    with Scratch(tmp_path) as scratch:
        process = scratch.start("--signups", 20, "--minutes", 0.2, until="signups,")
        cast = scratch.cast(process)
        for victim in victims:
            cast[victim].send_signal(stop)
        process.communicate()
        if len(victims) == len(cast):
            assert scratch.leftovers()
            scratch.installation.run("rehearse", "--signups", 1, "--minutes", 0.01)
        scratch.await_nothing_left()
