# Alert rules for Daybook. docs/operations.md has the remedy for each.
# The thresholds suit the default settings, and the first two rules a job named daybook.
# In a cluster, only the leader reports on timers, cursors, the bucket and the other members.
groups:
  - name: daybook
    rules:
      - alert: DaybookDown
        expr: up{job="daybook"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: DaybookRestarting
        expr: changes(process_start_time_seconds{job="daybook"}[15m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."

      - alert: DaybookJournalStopped
        expr: daybook_journal_up == 0
        labels: {severity: critical}
        annotations:
          summary: The journal of {{ $labels.instance }} has stopped, and takes no inputs.

      - alert: DaybookJournalDamaged
        expr: daybook_journal_problems > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The journal of {{ $labels.instance }} has damaged or missing segments.

      - alert: DaybookSnapshotOrCursorDamaged
        expr: daybook_journal_warnings > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The journal of {{ $labels.instance }} has a damaged snapshot or cursor.

      - alert: DaybookMachinePanicked
        expr: daybook_saved_panics > 0 or increase(daybook_panics_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The machine of {{ $labels.instance }} has failed on an input.

      - alert: DaybookTimerOverdue
        expr: daybook_timer_overdue_seconds > 10 unless on (job, instance) daybook_cluster_leader == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A timer of {{ $labels.instance }} is due, and has not fired.

      - alert: DaybookStatusUnknown
        expr: daybook_status_up == 0 or daybook_status_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The status of {{ $labels.instance }} cannot be read, so most other alerts are blind.

      - alert: DaybookDiskLow
        expr: daybook_disk_free_bytes < 2^30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has under 1 GiB of disk left."

      - alert: DaybookDiskFilling
        expr: predict_linear(daybook_disk_free_bytes[2h], 86400) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: At this rate the disk of {{ $labels.instance }} is full within a day.

      - alert: DaybookSlowFsync
        expr: histogram_quantile(0.99, rate(daybook_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One fsync in a hundred takes {{ $labels.instance }} over 100 ms.

      - alert: DaybookTaskFailing
        expr: daybook_task_consecutive_failures > 0 unless daybook_task_stopped == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The task {{ $labels.task }} of {{ $labels.instance }} keeps failing.

      - alert: DaybookTaskStopped
        expr: daybook_task_stopped == 1
        labels: {severity: critical}
        annotations:
          summary: The task {{ $labels.task }} of {{ $labels.instance }} has given up.

      - alert: DaybookSnapshotOld
        expr: daybook_snapshot_age_seconds > 1800 and daybook_snapshot_lag_inputs > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has new inputs, and no recent snapshot."

      - alert: DaybookArchiverBehind
        expr: daybook_log_archivable_segments > 4
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.log }} log of {{ $labels.instance }} grows faster than it is archived.

      - alert: DaybookCursorStuck
        expr: daybook_cursor_lag_events > 0 and changes(daybook_cursor_seq[5m]) == 0 unless on (job, instance) daybook_cluster_leader == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The cursor {{ $labels.cursor }} of {{ $labels.instance }} has events to read, and stands still.

      - alert: DaybookSafePointHeld
        expr: daybook_safe_point_held{holder=~"cursor:.*"} == 1 unless on (job, instance) daybook_cluster_leader == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.holder }} keeps the event log of {{ $labels.instance }} from being archived."

      - alert: DaybookBucketBehind
        expr: daybook_bucket_pending_segments > 0 unless on (job, instance) daybook_cluster_leader == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has archives that the bucket lacks."

      - alert: DaybookBucketLagging
        expr: daybook_bucket_lag_seconds > 30 unless on (job, instance) daybook_cluster_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has inputs that are not reaching its bucket, and would be lost with its disk."

      - alert: DaybookNoLeader
        expr: daybook_cluster_leader_known == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} knows of no leader, so it takes no inputs."

      - alert: DaybookMemberDown
        expr: daybook_cluster_member_up == 0 and on (job, instance) daybook_cluster_leader == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The leader {{ $labels.instance }} cannot reach the member {{ $labels.member }}."

      - alert: DaybookMemberBehind
        expr: daybook_cluster_member_lag_inputs > 100000 and daybook_cluster_member_up == 1 and on (job, instance) daybook_cluster_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The member {{ $labels.member }} is far behind its leader {{ $labels.instance }}."

      - alert: DaybookMemberNotVoting
        expr: daybook_cluster_member_role{role="learner"} == 1 and on (job, instance) daybook_cluster_leader == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The member {{ $labels.member }} does not count towards the majority of {{ $labels.instance }}."

      - alert: DaybookFrequentElections
        expr: increase(daybook_cluster_elections_total[15m]) > 6
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The leader of {{ $labels.instance }} keeps changing."

      - alert: DaybookHistoryIncomplete
        expr: daybook_cluster_history_missing_records > 0 and delta(daybook_cluster_history_missing_records[10m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks history, and is not getting it from its peers."

      - alert: DaybookDamageNotRepaired
        expr: daybook_cluster_history_damaged_segments > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has damage that it has not repaired from its peers."
