"""A backup is a folder, and its manifest says what belongs to it."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from core.durable_files import replacing
from core.errors import UserError
from ingestion.store.contents import Contents

FORMAT = 1
NAME = "mailward-backup.json"
EVENTS, SECRETS = "events/", "secrets/"
PART = re.compile(r"database-\w+\.dump|secrets/\w+|events/[\w-]+/[\w-]+\.parquet")


@dataclass(frozen=True)
class Manifest:
    made_at: str
    version: str
    installation: str  # when its database was first made, which a restore keeps
    migrations: list[str]
    key_fingerprints: list[str]
    parts: dict[str, Contents]  # by their paths in the folder
    left_out: list[str]  # event files that were damaged in the store

    @property
    def dump(self) -> str:
        return next(part for part in self.parts if part.endswith(".dump"))

    def under(self, prefix: str) -> list[str]:
        return [part for part in self.parts if part.startswith(prefix)]

    def save(self, folder: Path) -> None:
        with replacing(folder / NAME) as file:
            file.write(json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode())


def read_manifest(folder: Path) -> Manifest:
    try:
        fields = json.loads((folder / NAME).read_bytes())
        if fields.pop("format") > FORMAT:
            raise UserError("A newer Mailward made this backup. Upgrade to restore it.")
        parts = {part: Contents(*each) for part, each in fields.pop("parts").items()}
        manifest = Manifest(parts=parts, **fields)
        if not all(map(PART.fullmatch, [manifest.dump, *parts])):
            raise ValueError
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"{folder} holds no finished backup: it has no {NAME}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration):
        raise UserError(f"{folder / NAME} is damaged. Use another backup.") from None
    return manifest
