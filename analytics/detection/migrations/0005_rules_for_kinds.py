"""Gives the rules that were split off the settings, allow entries and alerts of their origin."""

from django.db import migrations

ORIGINS = {
    "payment_diversion": "first_contact_money",
    "favour_request": "first_contact_money",
    "extortion": "first_contact_money",
    "advance_fee": "first_contact_money",
    "credential_phishing": "link_mismatch",
    "callback_phishing": "service_lure",
}
TITLES = {
    "credential_phishing": "^A lure asks to sign in at ",
    "callback_phishing": " reports a charge and asks for a call$",
}


def split_rules(apps, schema_editor):
    def rows(name):
        return apps.get_model(name)._base_manager

    for rule, origin in ORIGINS.items():
        for setting in rows("detection.RuleSetting").filter(rule=origin):
            setting.pk, setting.rule = None, rule
            setting.thresholds = setting.thresholds if origin == "first_contact_money" else {}
            setting.save()
        for entry in rows("detection.AllowEntry").filter(rule=origin):
            made_at, entry.pk, entry.rule = entry.made_at, None, rule
            entry.save()
            rows("detection.AllowEntry").filter(pk=entry.pk).update(made_at=made_at)
    for rule, title in TITLES.items():
        others = rows("alerts.Evidence").filter(rule=ORIGINS[rule]).exclude(title__regex=title)
        moving = rows("alerts.Alert").filter(rule=ORIGINS[rule])
        ids = list(moving.exclude(pk__in=others.values("alert")).values_list("pk", flat=True))
        rows("alerts.Evidence").filter(alert__in=ids).update(rule=rule)
        rows("alerts.Alert").filter(pk__in=ids).update(rule=rule)


class Migration(migrations.Migration):
    dependencies = [("detection", "0004_scores"), ("alerts", "0004_former_id")]

    operations = [migrations.RunPython(split_rules, migrations.RunPython.noop)]
