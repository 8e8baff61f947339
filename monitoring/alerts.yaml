# Prometheus rules for `plimsoll run`. They name the job, since kube-scheduler serves some of the same metrics.
groups:
- name: plimsoll
  rules:
  - alert: PlimsollDown
    expr: absent(up{job="plimsoll"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of Plimsoll can be scraped. See its pods.
  - alert: PlimsollNoLeader
    expr: max by (name) (leader_election_master_status{job="plimsoll"}) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica holds the Lease {{ $labels.name }}. See the log.
  - alert: PlimsollSchedulingErrors
    expr: |
      sum by (profile) (rate(scheduler_schedule_attempts_total{job="plimsoll",result="error"}[10m]))
        / sum by (profile) (rate(scheduler_schedule_attempts_total{job="plimsoll"}[10m])) > 0.1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Over a tenth of the attempts of {{ $labels.profile }} end in an error. See the FailedScheduling events.
  - alert: PlimsollSchedulingSlow
    expr: |
      histogram_quantile(0.99,
        sum by (le) (rate(scheduler_scheduling_attempt_duration_seconds_bucket{job="plimsoll"}[10m]))) > 2
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Deciding and binding take over 2 s. See the API server and its webhooks.
  - alert: PlimsollPodsUnschedulable
    expr: max(scheduler_pending_pods{job="plimsoll",queue="unschedulable"}) > 0
    for: 30m
    labels: {severity: info}
    annotations:
      summary: Pods fit on no node. Run `plimsoll explain pod/NAME --live`.
  - alert: PlimsollKubeletScrapesFailing
    expr: sum by (result) (rate(plimsoll_kubelet_scrapes_total{job="plimsoll",result!="success"}[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Scrapes of kubelets fail as {{ $labels.result }}. The log has a node and the cure.
  - alert: PlimsollLoadStale
    expr: |
      sum by (instance) (plimsoll_load_nodes{job="plimsoll",source="requests"})
        / sum by (instance) (plimsoll_load_nodes{job="plimsoll"}) > 0.25
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Over a quarter of the nodes have no fresh usage, and count by their requests. See `kubectl top nodes`.
  - alert: PlimsollRescalesFailing
    expr: sum(rate(plimsoll_autoscaler_rescales_total{job="plimsoll",result="error"}[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: An autoscaler cannot write its target's scale. See the FailedRescale events.
  - alert: PlimsollSizerFailing
    expr: sum by (action) (rate(plimsoll_sizer_actions_total{job="plimsoll",result="error"}[5m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The sizer cannot {{ $labels.action }}. See the FailedUpdate events.
  - alert: PlimsollRebalancerPaused
    expr: max(plimsoll_rebalancer_paused{job="plimsoll"}) == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The rebalancer moves nothing. The log says why.
  - alert: PlimsollEventsDropped
    expr: sum(rate(plimsoll_dropped_events_total{job="plimsoll"}[5m])) > 0
    for: 15m
    labels: {severity: info}
    annotations:
      summary: Events are being lost. The API server refuses them, or cannot keep up.
