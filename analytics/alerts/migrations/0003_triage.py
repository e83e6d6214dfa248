import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def date_resolutions(apps, schema_editor):
    resolved = apps.get_model("alerts", "Alert")._base_manager.filter(status="resolved")
    resolved.update(resolved_at=models.F("triaged_at"))


class Migration(migrations.Migration):
    dependencies = [
        ("alerts", "0002_fraud_rules"),
        ("tenants", "0003_signup"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="alert",
            name="owner",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="alert",
            name="resolved_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="alert",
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
        migrations.CreateModel(
            name="Comment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(auto_now_add=True)),
                (
                    "author",
                    models.CharField(
                        blank=True, help_text="Empty for Mailward itself.", max_length=254
                    ),
                ),
                ("step", models.CharField(blank=True, max_length=400)),
                ("text", models.TextField(blank=True)),
                (
                    "alert",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="comments",
                        to="alerts.alert",
                    ),
                ),
                (
                    "organisation",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="tenants.organisation",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.RunPython(date_resolutions, migrations.RunPython.noop),
    ]
