import json
from dataclasses import asdict
from typing import Any

from django.core.management.base import CommandParser
from django.core.serializers.json import DjangoJSONEncoder

from core.commands import DatabaseCommand
from core.durations import in_words
from core.hostile_text import reveal
from mailqueue.status import queue_status


class Command(DatabaseCommand):
    help = "Show how deep the mail queue is, and what limits sending."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", dest="as_json")

    def handle(self, *args: Any, as_json: bool, **options: Any) -> None:
        status = queue_status()
        if as_json:
            self.stdout.write(json.dumps(status.totals | asdict(status), cls=DjangoJSONEncoder))
            return
        self.stdout.write(", ".join(f"{count:,} {name}" for name, count in status.totals.items()))
        for stream in status.streams:
            if stream.pending:
                self.stdout.write(
                    f"The oldest {stream.name} mail has waited {in_words(stream.oldest_wait)}. "
                    f"Time to drain: {in_words(stream.time_to_drain)}."
                )
        for each in status.restraints:
            until = f" Until {each.until:%d %b %H:%M:%S} UTC." if each.until else ""
            self.stdout.write(reveal(f"{each.subject} ({each.effect}): {each.reason}{until}"))
