from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]

    operations = [
        migrations.RunSQL(
            """
            CREATE FUNCTION audit_refuse_update() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN RAISE EXCEPTION 'An audit event cannot be changed.'; END $$;
            CREATE TRIGGER append_only BEFORE UPDATE ON audit_auditevent
            FOR EACH ROW EXECUTE FUNCTION audit_refuse_update();
            """,
            "DROP FUNCTION audit_refuse_update() CASCADE",
        )
    ]
