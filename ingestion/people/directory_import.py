from ingestion.people.directory import save_people
from ingestion.people.directory_csv import Directory


def import_directory(directory: Directory, option: str | None) -> tuple[int, list[str]]:
    """How many are new, and the result in words. `option` corrects a guessed encoding."""
    added = save_people(directory.people)
    said = [f"People: {added:,} added, {len(directory.people) - added:,} updated."]
    if option and not directory.encoding.startswith("utf"):
        said.append(f"Read as {directory.encoding}. If names look wrong, give {option}.")
    if lines := directory.without_address:
        listed = ", ".join(map(str, lines[:20])) + (", …" if lines[20:] else "")
        said.append(f"Skipped for having no email address: line {listed}.")
    return added, said
