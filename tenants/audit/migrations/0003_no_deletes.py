from django.db import migrations, models

FORWARDS = """
    CREATE FUNCTION audit_refuse_delete() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF OLD.organisation_id IS NULL
            OR EXISTS (SELECT FROM tenants_organisation WHERE id = OLD.organisation_id)
        THEN RAISE EXCEPTION 'An audit event cannot be deleted.';
        END IF;
        RETURN OLD;
    END $$;
    CREATE TRIGGER no_delete BEFORE DELETE ON audit_auditevent
    FOR EACH ROW EXECUTE FUNCTION audit_refuse_delete();

    -- Django's cascade would delete the events first, while their organisation still guards them.
    CREATE FUNCTION audit_follow_organisation() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        DELETE FROM audit_auditevent WHERE organisation_id = OLD.id;
        RETURN NULL;
    END $$;
    CREATE TRIGGER audit_follows AFTER DELETE ON tenants_organisation
    FOR EACH ROW EXECUTE FUNCTION audit_follow_organisation();

    -- Emptying the whole database, as `flush` does, leaves nobody whom the trail was about.
    CREATE FUNCTION audit_refuse_truncate() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF EXISTS (SELECT FROM tenants_organisation) OR EXISTS (SELECT FROM accounts_user)
        THEN RAISE EXCEPTION 'The audit trail cannot be emptied.';
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER no_truncate AFTER TRUNCATE ON audit_auditevent
    FOR EACH STATEMENT EXECUTE FUNCTION audit_refuse_truncate();
"""
BACKWARDS = """
    DROP FUNCTION audit_refuse_delete, audit_follow_organisation, audit_refuse_truncate CASCADE
"""


class Migration(migrations.Migration):
    dependencies = [("audit", "0002_append_only"), ("accounts", "0001_initial")]

    operations = [
        migrations.AlterField(
            model_name="auditevent",
            name="organisation",
            field=models.ForeignKey(
                null=True, on_delete=models.DO_NOTHING, related_name="+", to="tenants.organisation"
            ),
        ),
        migrations.RunSQL(FORWARDS, BACKWARDS),
    ]
