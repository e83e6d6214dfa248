groups:
  - name: mailward
    rules:
      - alert: MailwardDown
        expr: up{job="mailward"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Mailward's web server or its PostgreSQL does not answer."

      - alert: MailwardPartSilent
        expr: mailward_heartbeat_age_seconds > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No host is at work as {{ $labels.part }}."

      - alert: MailwardMailDelayed
        expr: mailward_mail_incident_open == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Transactional mail is delayed. Open Queue health."

      - alert: MailwardMailWaiting
        expr: mailward_mail_wait_seconds{stream="transactional"} > 600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A transactional mail has been due for over ten minutes."

      - alert: MailwardChannelFailing
        expr: mailward_mail_channel_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The mail channel {{ $labels.channel }} is failing."

      - alert: MailwardMailBraked
        expr: mailward_mail_braked == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Bounces or complaints have braked {{ $labels.stream }} mail."

      - alert: MailwardSyncBehind
        expr: mailward_sync_lag_seconds{kind=~"mailbox|log"} > 1800
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} of {{ $labels.tenant }} has not been read for half an hour."

      - alert: MailwardSyncFailing
        expr: mailward_sync_failing_sources > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} source of {{ $labels.tenant }} is failing."

      - alert: MailwardCredentialRefused
        expr: mailward_sync_refused_connections > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.provider }} credential of {{ $labels.tenant }} is refused."

      - alert: MailwardDetectionBehind
        expr: mailward_detection_lag_seconds > 1800
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.tenant }} have waited half an hour for the rules."

      - alert: MailwardRuleFailing
        expr: mailward_detection_failing_rules > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A rule of {{ $labels.tenant }} keeps failing."

      - alert: MailwardTasksWaiting
        expr: mailward_task_wait_seconds > 900
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Background tasks wait over 15 minutes. Add a sync host."

      - alert: MailwardBackupFailing
        expr: mailward_backup_failing > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The last backup failed. `mailward health` names the cause."

      - alert: MailwardPausedAfterRestore
        expr: mailward_paused_after_restore > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A restored installation syncs and sends nothing until `mailward resume`."

      - alert: MailwardBackupOld
        expr: mailward_backup_age_seconds > 2 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No backup has succeeded for two days."
