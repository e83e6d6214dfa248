from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ingestion.store.duck import spill_root


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Among DuckDB's spills, where a schedule removes what a killed process leaves."""
    spill_root().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=spill_root(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)
