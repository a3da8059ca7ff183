# Prometheus alert rules for a Troupe cluster, scraped by a job named "troupe".
# docs/monitoring.md describes the metrics. Give each cluster a job of its own.
groups:
  - name: troupe
    rules:
      - alert: TroupeBrokerDown
        expr: up{job="troupe"} == 0 or troupe_broker_serving == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A broker at {{ $labels.instance }} does not serve clients.
          remedy: Read its log, and run `troupe cluster status`.

      - alert: TroupeQuorumLost
        expr: min by (job) (troupe_controller_silence_seconds) > 5
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No broker hears a controller, so no leader can be elected and no topic changed.
          remedy: Bring back a majority of the voters. `troupe cluster status` names them.

      - alert: TroupeQuorumDegraded
        expr: troupe_quorum_voters_heard < troupe_quorum_voters
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The controller hears only {{ $value }} of the quorum's voters.
          remedy: Bring back the others before one more fails.

      - alert: TroupePartitionsOffline
        expr: sum by (job) (troupe_offline_partitions) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader."
          remedy: Run `troupe why partition TOPIC/N`.

      - alert: TroupePartitionsRefuseWrites
        expr: sum by (job) (troupe_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have fewer replicas in sync than min.insync.replicas."
          remedy: Run `troupe why partition TOPIC/N`.

      - alert: TroupePartitionsUnderReplicated
        expr: sum by (job) (troupe_under_replicated_partitions) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync."
          remedy: Run `troupe why partition TOPIC/N`.

      - alert: TroupeISRFlapping
        # A broker's restart shrinks many ISRs, but in one or two of these minutes.
        expr: count_over_time((sum by (job) (increase(troupe_isr_shrinks_total[2m])) > 0)[30m:2m]) >= 5
        labels: {severity: warning}
        annotations:
          summary: Replicas keep falling out of sync.
          remedy: Look for a slow disk or link, with `troupe trace --kind isr`.

      - alert: TroupeRecordsMayBeLost
        expr: increase(troupe_unclean_leader_elections_total[15m]) > 0 or increase(troupe_data_losses_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Broker {{ $labels.broker }} held an unclean election, or gave up damaged records.
          remedy: Its log names the partition and the offsets.

      - alert: TroupeDiskFailing
        expr: increase(troupe_disk_failures_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A replica on broker {{ $labels.broker }} stopped because its disk failed.
          remedy: Its log names the file and the error.

      - alert: TroupeDiskFilling
        expr: >-
          troupe_disk_free_bytes < 2 * troupe_disk_reserve_bytes
          or predict_linear(troupe_disk_free_bytes[1h], 4 * 3600) < troupe_disk_reserve_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Broker {{ $labels.broker }} is near its reserve of free space, or will be within four hours.
          remedy: Free some space, delete records or lower a retention.

      - alert: TroupeActorsRestarting
        expr: increase(troupe_actor_restarts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An actor on broker {{ $labels.broker }} failed and was restarted.
          remedy: Its log has the cause.

      - alert: TroupeBusBacklog
        expr: troupe_bus_backlog_bytes > 2 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Broker {{ $labels.peer }} does not keep up with broker {{ $labels.broker }}.
          remedy: Check its disk, and the link between the two.

      - alert: TroupeProduceSlow
        expr: >-
          histogram_quantile(0.99, sum by (job, broker, le) (rate(troupe_request_duration_seconds_bucket{api="Produce"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One write in a hundred to broker {{ $labels.broker }} takes over a second.
          remedy: "`troupe why partition TOPIC/N` names a follower that holds it back."

      - alert: TroupeGroupsRebalancing
        expr: sum by (job) (increase(troupe_group_members_dropped_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Groups keep dropping members that miss their timeouts.
          remedy: Run `troupe why group NAME`.

      - alert: TroupeGroupStuck
        # The broker label changes with the coordinator, so it is taken out first.
        expr: >-
          max without (broker, instance) (troupe_group_lag) > 0
          and max without (broker, instance) (changes(troupe_group_committed_offset[10m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} is {{ $value }} behind in {{ $labels.topic }}/{{ $labels.partition }}, and commits nothing.
          remedy: Run `troupe why group NAME`.
