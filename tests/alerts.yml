# For `promtool test rules`: every alert fires for a troubled server, and none for a healthy one.
rule_files:
  - ../monitoring/alerts.yml

tests:
  - interval: 1m
    input_series:
      # Its counters rose long ago, and a restart resets them.
      - { series: 'pattern_panics{instance="healthy"}', values: 7x10 0x10 }
      - { series: 'pattern_leases_lost{instance="healthy"}', values: 7x10 0x10 }
      - { series: 'pattern_idempotency_commits_refused{instance="healthy"}', values: 7x10 0x10 }
      - { series: 'pattern_topic_gaps{instance="healthy"}', values: 7x10 0x10 }
      - { series: 'pattern_messages_dead{instance="healthy"}', values: 7x10 0x10 }
      - { series: 'redis_up{instance="healthy"}', values: 1x20 }
      - { series: 'pattern_queue_oldest_ready_ms{instance="healthy",queue="jobs"}', values: 200x18 400000 200 }
      - { series: 'pattern_queue_dead{instance="healthy",queue="jobs"}', values: 0x20 }
      - { series: 'pattern_queue_keys{instance="healthy"}', values: 1x20 }
      - { series: 'pattern_queues_watched{instance="healthy"}', values: 1x20 }
      - { series: 'pattern_queue_oldest_ready_ms{instance="healthy",queue="held"}', values: 0+60000x20 }
      - { series: 'pattern_queue_paused{instance="healthy",queue="held"}', values: 1x20 }

      - { series: 'pattern_panics{instance="troubled"}', values: 0x10 1x10 }
      - { series: 'pattern_leases_lost{instance="troubled"}', values: 0x10 1x10 }
      - { series: 'pattern_idempotency_commits_refused{instance="troubled"}', values: 0x10 1x10 }
      - { series: 'pattern_topic_gaps{instance="troubled"}', values: 0x10 1x10 }
      - { series: 'pattern_messages_dead{instance="troubled"}', values: 0x10 1x10 }
      - { series: 'pattern_queue_oldest_ready_ms{instance="troubled",queue="jobs"}', values: 0+60000x20 }
      - { series: 'pattern_queue_dead{instance="troubled",queue="jobs"}', values: 1x20 }
      - { series: 'pattern_queue_keys{instance="troubled"}', values: 2x20 }
      - { series: 'pattern_queues_watched{instance="troubled"}', values: 1x20 }
      - { series: 'redis_up{instance="bare"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - { labels: '{alertname="PatternMetricsMissing",instance="bare"}', value: 1 }
          - { labels: '{alertname="PatternPanicked",instance="troubled"}', value: 1 }
          - { labels: '{alertname="PatternLeasesLost",instance="troubled"}', value: 1 }
          - { labels: '{alertname="PatternCommitsRefused",instance="troubled"}', value: 1 }
          - { labels: '{alertname="PatternMessagesMissed",instance="troubled"}', value: 1 }
          - { labels: '{alertname="PatternMessagesDied",instance="troubled"}', value: 1 }
          - { labels: '{alertname="PatternQueueStuck",instance="troubled"}', value: 1 }
          - { labels: '{alertname="PatternDeadLetters",instance="troubled"}', value: 1 }
          - { labels: '{alertname="PatternQueueNotWatched",instance="troubled"}', value: 1 }
