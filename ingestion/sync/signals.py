from django.dispatch import Signal

# Sent in the tenant's scope when an import has ended, so that detection can follow it.
import_finished = Signal()
