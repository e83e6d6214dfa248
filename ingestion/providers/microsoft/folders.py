"""A mailbox's folders. Their names are localised, so the standard ones are known by id."""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from ingestion.providers.errors import NotFound
from ingestion.providers.http import Api
from ingestion.providers.microsoft.graph import entries
from ingestion.providers.records import RECOVERABLE
from ingestion.providers.values import text

WELL_KNOWN = {
    "inbox": "inbox",
    "sentitems": "sent",
    "junkemail": "spam",
    "deleteditems": "trash",
    "archive": "archive",
    "drafts": "drafts",
    "outbox": "outbox",
    "recoverableitemsdeletions": RECOVERABLE,  # outside the tree; intruders' traces end up here
}
LISTING = {"includeHiddenFolders": "true", "$top": 100}


class Folder(NamedTuple):
    name: str
    in_sent: bool
    messages: int


def folder_path(root: str, folder_id: str) -> str:
    return f"{root}/mailFolders/{quote(folder_id, '')}"


def standard_names(api: Api, root: str) -> dict[str, str]:
    names = {}
    for well_known, name in WELL_KNOWN.items():
        with suppress(NotFound):
            names[api.get(folder_path(root, well_known), {"$select": "id"})["id"]] = name
    return names


def all_folders(api: Api, root: str, standard: dict[str, str]) -> dict[str, Folder]:
    """By id, the inbox first. Graph gives one level at a time."""
    found = {key: Folder(name, False, 0) for key, name in standard.items() if name == RECOVERABLE}
    levels: list[tuple[str, Folder | None]] = [(f"{root}/mailFolders", None)]
    for path, parent in levels:
        try:
            children = entries(api, path, LISTING)
        except NotFound:
            if parent is None:
                raise
            continue
        for entry in children:
            if entry.get("@odata.type", "").endswith("mailSearchFolder") or entry["id"] in found:
                continue
            name = standard.get(entry["id"]) or text(entry, "displayName") or "?"
            folder = found[entry["id"]] = Folder(
                f"{parent.name}/{name}" if parent else name,
                parent.in_sent if parent else standard.get(entry["id"]) == "sent",
                entry.get("totalItemCount") or 0,
            )
            if entry.get("childFolderCount"):
                levels.append((f"{folder_path(root, entry['id'])}/childFolders", folder))
    return dict(sorted(found.items(), key=lambda item: item[1].name != "inbox"))
