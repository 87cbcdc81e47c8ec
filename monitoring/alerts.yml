# Prometheus alert rules for the module. Fit the thresholds to your work.
groups:
  - name: redis-patterns
    rules:
      - alert: PatternMetricsMissing
        expr: redis_up == 1 unless on (job, instance) pattern_panics
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The server lacks the module, or its exporter can't run exporter.lua.

      - alert: PatternPanicked
        expr: increase(pattern_panics[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: A call hit a bug in the module. The server's log has the details.

      - alert: PatternLeasesLost
        expr: increase(pattern_leases_lost[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Work outlasted its lease, so two workers may have done it. Extend leases sooner.

      - alert: PatternCommitsRefused
        expr: increase(pattern_idempotency_commits_refused[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: An idempotent request finished after losing its lease, so it may have run twice.

      - alert: PatternMessagesMissed
        expr: increase(pattern_topic_gaps[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: A topic lost messages before they were read. Raise its cap, or add consumers.

      - alert: PatternMessagesDied
        expr: increase(pattern_messages_dead[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Messages ran out of tries.

      - alert: PatternQueueStuck
        expr: pattern_queue_oldest_ready_ms > 5 * 60 * 1000 unless pattern_queue_paused == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A job in {{ $labels.queue }} has been ready for over five minutes.

      - alert: PatternDeadLetters
        expr: pattern_queue_dead > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Jobs in {{ $labels.queue }} ran out of tries. See PATTERN.QUEUEDEAD.

      - alert: PatternQueueNotWatched
        expr: pattern_queue_keys > pattern_queues_watched
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A queue is missing from exporter.lua. PATTERN.LIST QUEUES names them all.
