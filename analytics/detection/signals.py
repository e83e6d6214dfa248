from django.dispatch import Signal

# Sent in the tenant's scope when a run of the rules has ended.
detection_finished = Signal()
