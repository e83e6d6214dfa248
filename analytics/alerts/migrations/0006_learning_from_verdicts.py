import django.db.models.deletion
from django.db import migrations, models

# An open alert may have gained evidence since its verdict, which nobody has judged.
VERDICTS_SO_FAR = """
SET CONSTRAINTS ALL IMMEDIATE;
UPDATE alerts_evidence SET verdict = alert.verdict FROM alerts_alert AS alert
WHERE alert.id = alert_id AND alert.verdict != '' AND alert.status = 'resolved'
"""


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0005_campaigns"),
        ("tenants", "0009_approval_request"),
    ]

    operations = [
        migrations.CreateModel(
            name="QuietHit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("rule", models.CharField(max_length=100)),
                ("event_id", models.CharField(db_index=True, max_length=32)),
                ("occurred_at", models.DateTimeField()),
                ("title", models.TextField()),
            ],
            options={
                "ordering": ["-occurred_at", "event_id"],
            },
        ),
        migrations.AddField(
            model_name="evidence",
            name="is_verdict_new",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="evidence",
            name="verdict",
            field=models.CharField(
                blank=True,
                choices=[
                    ("threat", "Real threat"),
                    ("expected", "Expected activity"),
                    ("false_alarm", "False alarm"),
                ],
                max_length=12,
            ),
        ),
        migrations.AddIndex(
            model_name="evidence",
            index=models.Index(
                condition=models.Q(("verdict", ""), _negated=True),
                fields=["organisation", "verdict", "occurred_at"],
                name="evidence_judged",
            ),
        ),
        migrations.AddIndex(
            model_name="evidence",
            index=models.Index(
                condition=models.Q(("is_verdict_new", True)),
                fields=["organisation"],
                name="evidence_new_verdict",
            ),
        ),
        migrations.AddField(
            model_name="quiethit",
            name="dismissed_by",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="alerts.evidence"
            ),
        ),
        migrations.AddField(
            model_name="quiethit",
            name="organisation",
            field=models.ForeignKey(
                editable=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="tenants.organisation",
            ),
        ),
        migrations.RunSQL(VERDICTS_SO_FAR, migrations.RunSQL.noop),
    ]
