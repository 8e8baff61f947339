# Prometheus recording rules for the Dynamic plugin's six figures, in percent of the whole machine.
# They need node-exporter, scraped more often than every 30s. List this file under `rule_files`, or put
# `groups` under the `spec` of a PrometheusRule.
groups:
- name: node-usage
  interval: 30s
  rules:
  - record: cpu_usage_active
    expr: 100 - (avg by (instance) (irate(node_cpu_seconds_total{mode="idle"}[30s])) * 100)
  - record: mem_usage_active
    expr: 100 * (1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)
- name: node-usage-means
  interval: 1m
  rules:
  - record: cpu_usage_avg_5m
    expr: avg_over_time(cpu_usage_active[5m])
  - record: mem_usage_avg_5m
    expr: avg_over_time(mem_usage_active[5m])
- name: node-usage-peaks
  interval: 5m
  rules:
  - record: cpu_usage_max_avg_1h
    expr: max_over_time(cpu_usage_avg_5m[1h])
  - record: cpu_usage_max_avg_1d
    expr: max_over_time(cpu_usage_avg_5m[1d])
  - record: mem_usage_max_avg_1h
    expr: max_over_time(mem_usage_avg_5m[1h])
  - record: mem_usage_max_avg_1d
    expr: max_over_time(mem_usage_avg_5m[1d])
