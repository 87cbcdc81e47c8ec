# Scrapes a redis_exporter that runs exporter.lua. See docs/monitoring.md.
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: redis
    static_configs:
      - targets: ["localhost:9121"]
    # Turns redis_script_values{key="pattern_queue_ready:jobs"} into pattern_queue_ready{queue="jobs"}.
    metric_relabel_configs:
      - source_labels: [__name__, key]
        regex: redis_script_values;pattern_\w+:(.*)
        target_label: queue
      - source_labels: [__name__, key]
        regex: redis_script_values;(pattern_\w+).*
        target_label: __name__
      - source_labels: [__name__]
        regex: pattern_.*
        target_label: key
        replacement: ""
