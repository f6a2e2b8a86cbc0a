# promtool test rules deploy/alerts_test.yml
# Each alert is silent just before it is due, and then fires only where it should.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="daybook", instance="sick"}', values: 1 1 0x9}
      - {series: 'up{job="daybook", instance="blip"}', values: 1 1 1 0 1x9}
    alert_rule_test:
      - {alertname: DaybookDown, eval_time: 2m}
      - alertname: DaybookDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: sick}
            exp_annotations: {summary: "sick does not answer scrapes."}

  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="daybook", instance="sick"}', values: 1 1 2 3 4x9}
      - {series: 'process_start_time_seconds{job="daybook", instance="upgraded"}', values: 1 1 2x9}
    alert_rule_test:
      - {alertname: DaybookRestarting, eval_time: 3m}
      - alertname: DaybookRestarting
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: sick}
            exp_annotations: {summary: "sick keeps restarting."}

  - interval: 1m
    input_series:
      - {series: 'daybook_journal_up{job="daybook", instance="sick"}', values: 1 0}
      - {series: 'daybook_journal_up{job="daybook", instance="well"}', values: 1 1}
    alert_rule_test:
      - {alertname: DaybookJournalStopped, eval_time: 0m}
      - alertname: DaybookJournalStopped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: sick}
            exp_annotations: {summary: "The journal of sick has stopped, and takes no inputs."}

  - interval: 1m
    input_series:
      - {series: 'daybook_journal_problems{job="daybook", instance="sick"}', values: 0 1x9}
      - {series: 'daybook_journal_problems{job="daybook", instance="well"}', values: 0x9}
    alert_rule_test:
      - {alertname: DaybookJournalDamaged, eval_time: 1m}
      - alertname: DaybookJournalDamaged
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: sick}
            exp_annotations: {summary: "The journal of sick has damaged or missing segments."}

  - interval: 1m
    input_series:
      - {series: 'daybook_journal_warnings{job="daybook", instance="sick"}', values: 0 1x9}
      - {series: 'daybook_journal_warnings{job="daybook", instance="well"}', values: 0x9}
    alert_rule_test:
      - {alertname: DaybookSnapshotOrCursorDamaged, eval_time: 5m}
      - alertname: DaybookSnapshotOrCursorDamaged
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick}
            exp_annotations: {summary: "The journal of sick has a damaged snapshot or cursor."}

  - interval: 1m
    input_series:
      - {series: 'daybook_status_up{job="daybook", instance="sick"}', values: 1x15 0x9}
      - {series: 'daybook_status_age_seconds{job="daybook", instance="sick"}', values: 0x15 60+60x9}
      - {series: 'daybook_status_up{job="daybook", instance="hung"}', values: 1x30}
      - {series: 'daybook_status_age_seconds{job="daybook", instance="hung"}', values: 0+60x30}
      - {series: 'daybook_status_up{job="daybook", instance="large"}', values: 1x30}
      - {series: 'daybook_status_age_seconds{job="daybook", instance="large"}', values: 300x30}
    alert_rule_test:
      - {alertname: DaybookStatusUnknown, eval_time: 20m}
      - alertname: DaybookStatusUnknown
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick}
            exp_annotations: {summary: "The status of sick cannot be read, so most other alerts are blind."}
          - exp_labels: {severity: warning, job: daybook, instance: hung}
            exp_annotations: {summary: "The status of hung cannot be read, so most other alerts are blind."}

  - interval: 1m
    input_series:
      - {series: 'daybook_disk_free_bytes{job="daybook", instance="sick"}', values: 2000000000 1000000000x9}
      - {series: 'daybook_disk_free_bytes{job="daybook", instance="well"}', values: 1100000000x9}
    alert_rule_test:
      - {alertname: DaybookDiskLow, eval_time: 1m}
      - alertname: DaybookDiskLow
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: sick}
            exp_annotations: {summary: "sick has under 1 GiB of disk left."}

  - interval: 1m
    input_series:
      - {series: 'daybook_disk_free_bytes{job="daybook", instance="sick"}', values: 10000000000-10000000x90}
      - {series: 'daybook_disk_free_bytes{job="daybook", instance="slow"}', values: 10000000000-1000000x90}
    alert_rule_test:
      - {alertname: DaybookDiskFilling, eval_time: 59m}
      - alertname: DaybookDiskFilling
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick}
            exp_annotations: {summary: "At this rate the disk of sick is full within a day."}

  - interval: 1m
    input_series:
      - {series: 'daybook_fsync_duration_seconds_bucket{job="daybook", instance="sick", le="0.1"}', values: 0+950x20}
      - {series: 'daybook_fsync_duration_seconds_bucket{job="daybook", instance="sick", le="0.25"}', values: 0+1000x20}
      - {series: 'daybook_fsync_duration_seconds_bucket{job="daybook", instance="sick", le="+Inf"}', values: 0+1000x20}
      - {series: 'daybook_fsync_duration_seconds_bucket{job="daybook", instance="well", le="0.1"}', values: 0+995x20}
      - {series: 'daybook_fsync_duration_seconds_bucket{job="daybook", instance="well", le="0.25"}', values: 0+1000x20}
      - {series: 'daybook_fsync_duration_seconds_bucket{job="daybook", instance="well", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {alertname: DaybookSlowFsync, eval_time: 9m}
      - alertname: DaybookSlowFsync
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick}
            exp_annotations: {summary: "One fsync in a hundred takes sick over 100 ms."}

  - interval: 1m
    input_series:
      - {series: 'daybook_task_consecutive_failures{job="daybook", instance="sick", task="upload"}', values: 0+1x9}
      - {series: 'daybook_task_consecutive_failures{job="daybook", instance="blip", task="kafka"}', values: 0 1 2 0 1 2 3 0}
      - {series: 'daybook_task_consecutive_failures{job="daybook", instance="stopped", task="kafka"}', values: 1x9}
      - {series: 'daybook_task_stopped{job="daybook", instance="stopped", task="kafka"}', values: 1x9}
    alert_rule_test:
      - {alertname: DaybookTaskFailing, eval_time: 5m}
      - alertname: DaybookTaskFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick, task: upload}
            exp_annotations: {summary: "The task upload of sick keeps failing."}

  - interval: 1m
    input_series:
      - {series: 'daybook_task_stopped{job="daybook", instance="sick", task="kafka"}', values: 0 1}
      - {series: 'daybook_task_stopped{job="daybook", instance="well", task="kafka"}', values: 0 0}
    alert_rule_test:
      - {alertname: DaybookTaskStopped, eval_time: 0m}
      - alertname: DaybookTaskStopped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: sick, task: kafka}
            exp_annotations: {summary: "The task kafka of sick has given up."}

  - interval: 1m
    input_series:
      - {series: 'daybook_snapshot_age_seconds{job="daybook", instance="sick"}', values: 0+60x60}
      - {series: 'daybook_snapshot_lag_inputs{job="daybook", instance="sick"}', values: 0+10x60}
      - {series: 'daybook_snapshot_age_seconds{job="daybook", instance="idle"}', values: 0+60x60}
      - {series: 'daybook_snapshot_lag_inputs{job="daybook", instance="idle"}', values: 0x60}
    alert_rule_test:
      - {alertname: DaybookSnapshotOld, eval_time: 45m}
      - alertname: DaybookSnapshotOld
        eval_time: 46m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick}
            exp_annotations: {summary: "sick has new inputs, and no recent snapshot."}

  - interval: 1m
    input_series:
      - {series: 'daybook_log_archivable_segments{job="daybook", instance="sick", log="input"}', values: 0+1x40}
      - {series: 'daybook_log_archivable_segments{job="daybook", instance="busy", log="input"}', values: 2x40}
    alert_rule_test:
      - {alertname: DaybookArchiverBehind, eval_time: 34m}
      - alertname: DaybookArchiverBehind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick, log: input}
            exp_annotations: {summary: "The input log of sick grows faster than it is archived."}

  - interval: 1m
    input_series:
      - {series: 'daybook_cursor_lag_events{job="daybook", instance="sick", cursor="kafka"}', values: 0+10x20}
      - {series: 'daybook_cursor_seq{job="daybook", instance="sick", cursor="kafka"}', values: 500x20}
      - {series: 'daybook_cursor_lag_events{job="daybook", instance="idle", cursor="kafka"}', values: 0x20}
      - {series: 'daybook_cursor_seq{job="daybook", instance="idle", cursor="kafka"}', values: 500x20}
      - {series: 'daybook_cursor_lag_events{job="daybook", instance="busy", cursor="kafka"}', values: 90x20}
      - {series: 'daybook_cursor_seq{job="daybook", instance="busy", cursor="kafka"}', values: 500+1000x20}
    alert_rule_test:
      - {alertname: DaybookCursorStuck, eval_time: 10m}
      - alertname: DaybookCursorStuck
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick, cursor: kafka}
            exp_annotations: {summary: "The cursor kafka of sick has events to read, and stands still."}

  - interval: 1m
    input_series:
      - {series: 'daybook_safe_point_held{job="daybook", instance="sick", log="events", holder="cursor:kafka"}', values: 1x70}
      - {series: 'daybook_safe_point_held{job="daybook", instance="well", log="events", holder="snapshot"}', values: 1x70}
    alert_rule_test:
      - {alertname: DaybookSafePointHeld, eval_time: 59m}
      - alertname: DaybookSafePointHeld
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick, log: events, holder: "cursor:kafka"}
            exp_annotations: {summary: "cursor:kafka keeps the event log of sick from being archived."}

  - interval: 1m
    input_series:
      - {series: 'daybook_bucket_pending_segments{job="daybook", instance="sick"}', values: 0+1x40}
      - {series: 'daybook_bucket_pending_segments{job="daybook", instance="busy"}', values: 2x20 0 2x20}
    alert_rule_test:
      - {alertname: DaybookBucketBehind, eval_time: 30m}
      - alertname: DaybookBucketBehind
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick}
            exp_annotations: {summary: "sick has archives that the bucket lacks."}

  - interval: 1m
    input_series:
      - {series: 'daybook_bucket_lag_seconds{job="daybook", instance="sick"}', values: 0+60x5}
      - {series: 'daybook_bucket_lag_seconds{job="daybook", instance="blip"}', values: 0 0 45 0 0 0}
      - {series: 'daybook_bucket_lag_seconds{job="daybook", instance="well"}', values: 0x5}
    alert_rule_test:
      - {alertname: DaybookBucketLagging, eval_time: 1m}
      - alertname: DaybookBucketLagging
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: sick}
            exp_annotations: {summary: "sick has inputs that are not reaching its bucket, and would be lost with its disk."}

  - interval: 1m
    input_series:
      - {series: 'daybook_task_consecutive_failures{job="daybook", instance="sick", task="manifest"}', values: 0+1x9}
      - {series: 'daybook_task_consecutive_failures{job="daybook", instance="sick", task="tail"}', values: 0+60x9}
    alert_rule_test:
      - alertname: DaybookTaskFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick, task: manifest}
            exp_annotations: {summary: "The task manifest of sick keeps failing."}
          - exp_labels: {severity: warning, job: daybook, instance: sick, task: tail}
            exp_annotations: {summary: "The task tail of sick keeps failing."}

  - interval: 1m
    input_series:
      - {series: 'daybook_saved_panics{job="daybook", instance="saved"}', values: 1x30}
      - {series: 'daybook_panics_total{job="daybook", instance="saved"}', values: 0 1x29}
      - {series: 'daybook_saved_panics{job="daybook", instance="unsaved"}', values: 0x30}
      - {series: 'daybook_panics_total{job="daybook", instance="unsaved"}', values: 0 1x29}
    alert_rule_test:
      - alertname: DaybookMachinePanicked
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: saved}
            exp_annotations: {summary: "The machine of saved has failed on an input."}
          - exp_labels: {severity: warning, job: daybook, instance: unsaved}
            exp_annotations: {summary: "The machine of unsaved has failed on an input."}
      - alertname: DaybookMachinePanicked
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: saved}
            exp_annotations: {summary: "The machine of saved has failed on an input."}

  - interval: 1m
    input_series:
      - {series: 'daybook_timer_overdue_seconds{job="daybook", instance="sick"}', values: 0+60x5}
      - {series: 'daybook_timer_overdue_seconds{job="daybook", instance="restarted"}', values: 0 0 900 0 0 0}
    alert_rule_test:
      - {alertname: DaybookTimerOverdue, eval_time: 1m}
      - alertname: DaybookTimerOverdue
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick}
            exp_annotations: {summary: "A timer of sick is due, and has not fired."}

  - interval: 1m
    input_series:
      - {series: 'daybook_cluster_leader_known{job="daybook", instance="sick"}', values: 1 0x5}
      - {series: 'daybook_cluster_leader_known{job="daybook", instance="election"}', values: 1 1 0 1x3}
    alert_rule_test:
      - {alertname: DaybookNoLeader, eval_time: 1m}
      - alertname: DaybookNoLeader
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: sick}
            exp_annotations: {summary: "sick knows of no leader, so it takes no inputs."}

  - interval: 1m
    input_series:
      - {series: 'daybook_cluster_leader{job="daybook", instance="sick"}', values: 1x5}
      - {series: 'daybook_cluster_leader{job="daybook", instance="follower"}', values: 0x5}
      - {series: 'daybook_cluster_member_up{job="daybook", instance="sick", member="b"}', values: 1 0x4}
      - {series: 'daybook_cluster_member_up{job="daybook", instance="follower", member="b"}', values: 1 0x4}
      - {series: 'daybook_cluster_member_up{job="daybook", instance="sick", member="upgraded"}', values: 1 1 1 0 1}
    alert_rule_test:
      - {alertname: DaybookMemberDown, eval_time: 2m}
      - alertname: DaybookMemberDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick, member: b}
            exp_annotations: {summary: "The leader sick cannot reach the member b."}

  - interval: 1m
    input_series:
      - {series: 'daybook_cluster_leader{job="daybook", instance="sick"}', values: 1x9}
      - {series: 'daybook_cluster_leader{job="daybook", instance="follower"}', values: 0x9}
      - {series: 'daybook_cluster_member_lag_inputs{job="daybook", instance="sick", member="b"}', values: 0 200000x8}
      - {series: 'daybook_cluster_member_up{job="daybook", instance="sick", member="b"}', values: 1x9}
      - {series: 'daybook_cluster_member_lag_inputs{job="daybook", instance="sick", member="down"}', values: 0 200000x8}
      - {series: 'daybook_cluster_member_up{job="daybook", instance="sick", member="down"}', values: 0x9}
    alert_rule_test:
      - {alertname: DaybookMemberBehind, eval_time: 5m}
      - alertname: DaybookMemberBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick, member: b}
            exp_annotations: {summary: "The member b is far behind its leader sick."}

  - interval: 1m
    input_series:
      - {series: 'daybook_cluster_leader{job="daybook", instance="sick"}', values: 1x31}
      - {series: 'daybook_cluster_leader{job="daybook", instance="follower"}', values: 0x31}
      - {series: 'daybook_cluster_member_role{job="daybook", instance="sick", member="b", role="learner"}', values: 1x31}
      - {series: 'daybook_cluster_member_role{job="daybook", instance="sick", member="c", role="follower"}', values: 1x31}
    alert_rule_test:
      - {alertname: DaybookMemberNotVoting, eval_time: 29m}
      - alertname: DaybookMemberNotVoting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick, member: b, role: learner}
            exp_annotations: {summary: "The member b does not count towards the majority of sick."}

  - interval: 1m
    input_series:
      - {series: 'daybook_cluster_elections_total{job="daybook", instance="sick"}', values: 1x20 9x10}
      - {series: 'daybook_cluster_elections_total{job="daybook", instance="upgraded"}', values: 1x20 4x10}
    alert_rule_test:
      - {alertname: DaybookFrequentElections, eval_time: 25m}
      - alertname: DaybookFrequentElections
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick}
            exp_annotations: {summary: "The leader of sick keeps changing."}

  - interval: 1m
    input_series:
      - {series: 'daybook_cluster_history_missing_records{job="daybook", instance="sick"}', values: 500x15}
      - {series: 'daybook_cluster_history_missing_records{job="daybook", instance="filling"}', values: 500-10x15}
    alert_rule_test:
      - {alertname: DaybookHistoryIncomplete, eval_time: 10m}
      - alertname: DaybookHistoryIncomplete
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: daybook, instance: sick}
            exp_annotations: {summary: "sick lacks history, and is not getting it from its peers."}

  - interval: 1m
    input_series:
      - {series: 'daybook_cluster_history_damaged_segments{job="daybook", instance="sick"}', values: 0 1x15}
      - {series: 'daybook_cluster_history_damaged_segments{job="daybook", instance="repaired"}', values: 0 1 1 0x12}
    alert_rule_test:
      - {alertname: DaybookDamageNotRepaired, eval_time: 10m}
      - alertname: DaybookDamageNotRepaired
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: sick}
            exp_annotations: {summary: "sick has damage that it has not repaired from its peers."}

  # A follower leaves these to its leader.
  - interval: 1m
    input_series:
      - {series: 'daybook_cluster_leader{job="daybook", instance="follower"}', values: 0x70}
      - {series: 'daybook_cluster_leader{job="daybook", instance="leader"}', values: 1x70}
      - {series: 'daybook_bucket_lag_seconds{job="daybook", instance="leader"}', values: 60x70}
      - {series: 'daybook_bucket_lag_seconds{job="daybook", instance="follower"}', values: 60x70}
      - {series: 'daybook_bucket_pending_segments{job="daybook", instance="follower"}', values: 1x70}
      - {series: 'daybook_timer_overdue_seconds{job="daybook", instance="follower"}', values: 60x70}
      - {series: 'daybook_cursor_lag_events{job="daybook", instance="follower", cursor="kafka"}', values: 9x70}
      - {series: 'daybook_cursor_seq{job="daybook", instance="follower", cursor="kafka"}', values: 1x70}
      - {series: 'daybook_safe_point_held{job="daybook", instance="follower", log="events", holder="cursor:kafka"}', values: 1x70}
    alert_rule_test:
      - {alertname: DaybookBucketBehind, eval_time: 70m}
      - {alertname: DaybookTimerOverdue, eval_time: 70m}
      - {alertname: DaybookCursorStuck, eval_time: 70m}
      - {alertname: DaybookSafePointHeld, eval_time: 70m}
      - alertname: DaybookBucketLagging
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: critical, job: daybook, instance: leader}
            exp_annotations: {summary: "leader has inputs that are not reaching its bucket, and would be lost with its disk."}
