from django.db import migrations, models

from core import encryption

# A dropped column's bytes stay in its rows, so it is emptied too.
ENCRYPT = """
    UPDATE mailqueue_mail SET encrypted_subject = token, subject = ''
    FROM unnest(%s::bigint[], %s::text[]) AS new (id, token) WHERE mailqueue_mail.id = new.id
"""


def encrypt_subjects(apps, schema_editor):
    mails = apps.get_model("mailqueue", "Mail").objects.exclude(subject="").order_by("pk")
    if mails.exists():
        encryption.check_keys()  # or a start with the wrong key would lock them away
    last = 0
    while batch := dict(mails.filter(pk__gt=last).values_list("pk", "subject")[:5_000]):
        tokens = encryption.encrypt_each(*map(str.encode, batch.values()))
        schema_editor.connection.cursor().execute(ENCRYPT, [list(batch), tokens])
        last = max(batch)


class Migration(migrations.Migration):
    dependencies = [("mailqueue", "0009_paused_at")]

    operations = [
        migrations.AddField(
            model_name="mail",
            name="encrypted_subject",
            field=models.TextField(blank=True, default="", editable=False),
        ),
        migrations.RunPython(encrypt_subjects),
        migrations.RemoveField(model_name="mail", name="subject"),
    ]
