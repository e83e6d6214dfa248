import pytest


@pytest.mark.django_db
def test_no_migration_is_missing(command):
    assert command("makemigrations", "--check", "--dry-run") == "No changes detected\n"
