"""A program that answers as `postqueue -j` does."""

import json
import shlex


def entry(queue_id, queue_name="deferred", arrival_time=1_700_000_000):
    recipient = {"address": "ann@people.example", "delay_reason": "421 4.7.28 Unusual rate"}
    return json.dumps(
        {
            "queue_name": queue_name,
            "queue_id": queue_id,
            "arrival_time": arrival_time,
            "message_size": 900,
            "forced_expire": False,
            "sender": "no-reply@acme.example",
            "recipients": [recipient],
        }
    )


def postqueue(folder, *lines, then=""):
    """The command that prints these lines, and then runs `then` in its shell."""
    listing, program = folder / "listing", folder / "post queue"
    listing.write_bytes("".join(f"{line}\n" for line in lines).encode("latin-1"))
    program.write_text(f'[ "$*" = -j ] || exit 64\ncat {shlex.quote(str(listing))}\n{then}\n')
    return shlex.join(["sh", str(program)])
