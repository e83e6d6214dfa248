from django.db import models


class KeyFingerprint(models.Model):
    """An encryption key that has been used on data in this database."""

    fingerprint = models.CharField(max_length=16, primary_key=True)
    first_used_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.fingerprint
