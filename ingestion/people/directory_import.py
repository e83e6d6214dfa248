from ingestion.keeping.screening import admit_people
from ingestion.people.directory import save_people
from ingestion.people.directory_csv import Directory


def import_directory(directory: Directory, option: str | None) -> tuple[int, list[str]]:
    """How many are new, and the result in words. `option` corrects a guessed encoding."""
    people = admit_people(directory.people)
    added = save_people(people)
    said = [f"People: {added:,} added, {len(people) - added:,} updated."]
    if erased := len(directory.people) - len(people):
        said.append(f"Left out, as they were erased: {erased:,}.")
    if option and not directory.encoding.startswith("utf"):
        said.append(f"Read as {directory.encoding}. If names look wrong, give {option}.")
    if lines := directory.without_address:
        listed = ", ".join(map(str, lines[:20])) + (", …" if lines[20:] else "")
        said.append(f"Skipped for having no email address: line {listed}.")
    return added, said
