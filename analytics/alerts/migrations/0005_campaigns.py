import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


def texts():
    return django.contrib.postgres.fields.ArrayField(
        base_field=models.TextField(), default=list, size=None
    )


class Migration(migrations.Migration):
    dependencies = [("alerts", "0004_former_id")]

    operations = [
        migrations.AddField(
            "alert",
            "lead",
            models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.RESTRICT,
                related_name="members",
                to="alerts.alert",
            ),
        ),
        migrations.AddField("alert", "stands_alone", models.BooleanField(default=False)),
        migrations.AddField("alert", "rules", texts()),
        migrations.AddField("alert", "linked_by", texts()),
        migrations.AddField("evidence", "is_grouped", models.BooleanField(default=False)),
        migrations.AddIndex(
            "evidence",
            models.Index(
                condition=models.Q(("is_grouped", False)),
                fields=["organisation", "occurred_at"],
                name="evidence_ungrouped",
            ),
        ),
    ]
