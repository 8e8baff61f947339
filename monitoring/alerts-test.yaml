# For `promtool test rules`.
rule_files: [alerts.yaml]
tests:
- name: a leader and a standby with passing faults, beside a kube-scheduler in trouble
  interval: 1m
  input_series:
  - {series: 'up{job="plimsoll",instance="a"}', values: 1x60}
  - {series: 'up{job="plimsoll",instance="b"}', values: 0x60}
  - {series: 'leader_election_master_status{job="plimsoll",instance="a",name="plimsoll"}', values: 1x30 0x2 1x30}
  - {series: 'leader_election_master_status{job="plimsoll",instance="b",name="plimsoll"}', values: 0x60}
  - {series: 'scheduler_schedule_attempts_total{job="plimsoll",profile="plimsoll",result="scheduled"}', values: 0+99x60}
  - {series: 'scheduler_schedule_attempts_total{job="plimsoll",profile="plimsoll",result="error"}', values: 0+1x60}
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{job="plimsoll",le="1.024"}', values: 0+100x60}
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{job="plimsoll",le="+Inf"}', values: 0+100x60}
  - {series: 'scheduler_pending_pods{job="plimsoll",queue="unschedulable"}', values: 3x20 0x40}
  - {series: 'scheduler_pending_pods{job="plimsoll",queue="gated"}', values: 3x60}
  - {series: 'plimsoll_kubelet_scrapes_total{job="plimsoll",result="success"}', values: 0+100x60}
  - {series: 'plimsoll_kubelet_scrapes_total{job="plimsoll",result="timeout"}', values: 0x20 1x40}
  - {series: 'plimsoll_load_nodes{job="plimsoll",instance="a",source="usage"}', values: 9x60}
  - {series: 'plimsoll_load_nodes{job="plimsoll",instance="a",source="requests"}', values: 1x60}
  - {series: 'plimsoll_autoscaler_rescales_total{job="plimsoll",result="success"}', values: 0+1x60}
  - {series: 'plimsoll_autoscaler_rescales_total{job="plimsoll",result="error"}', values: 0x20 1x40}
  - {series: 'plimsoll_sizer_actions_total{job="plimsoll",action="resize",result="success"}', values: 0+1x60}
  - {series: 'plimsoll_sizer_actions_total{job="plimsoll",action="resize",result="error"}', values: 0x20 1x40}
  - {series: 'plimsoll_rebalancer_paused{job="plimsoll"}', values: 1x5 0x55}
  - {series: 'plimsoll_dropped_events_total{job="plimsoll"}', values: 0x20 50x40}
  - {series: 'leader_election_master_status{job="kube-scheduler",name="kube-scheduler"}', values: 0x60}
  - {series: 'scheduler_schedule_attempts_total{job="kube-scheduler",profile="other",result="error"}', values: 0+9x60}
  - {series: 'scheduler_pending_pods{job="kube-scheduler",queue="unschedulable"}', values: 5x60}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

- name: no replica answers
  interval: 1m
  input_series:
  - {series: 'up{job="plimsoll",instance="a"}', values: 0x10}
  - {series: 'up{job="kube-scheduler"}', values: 1x10}
  promql_expr_test:
  - expr: &firing sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
    eval_time: 10m
    exp_samples:
    - {labels: '{alertname="PlimsollDown"}', value: 1}

- name: everything else goes wrong, and lasts
  interval: 1m
  input_series:
  - {series: 'up{job="plimsoll",instance="a"}', values: 1x40}
  - {series: 'leader_election_master_status{job="plimsoll",name="plimsoll"}', values: 0x40}
  - {series: 'leader_election_master_status{job="plimsoll",name="other"}', values: 1x40}
  - {series: 'scheduler_schedule_attempts_total{job="plimsoll",profile="plimsoll",result="scheduled"}', values: 0+8x40}
  - {series: 'scheduler_schedule_attempts_total{job="plimsoll",profile="plimsoll",result="error"}', values: 0+2x40}
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{job="plimsoll",le="2.048"}', values: 0+9x40}
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{job="plimsoll",le="4.096"}', values: 0+10x40}
  - {series: 'scheduler_scheduling_attempt_duration_seconds_bucket{job="plimsoll",le="+Inf"}', values: 0+10x40}
  - {series: 'scheduler_pending_pods{job="plimsoll",queue="unschedulable"}', values: 1x40}
  - {series: 'plimsoll_kubelet_scrapes_total{job="plimsoll",result="untrusted"}', values: 0+4x40}
  - {series: 'plimsoll_load_nodes{job="plimsoll",instance="a",source="usage"}', values: 2x40}
  - {series: 'plimsoll_load_nodes{job="plimsoll",instance="a",source="requests"}', values: 1x40}
  - {series: 'plimsoll_autoscaler_rescales_total{job="plimsoll",result="error"}', values: 0+1x40}
  - {series: 'plimsoll_sizer_actions_total{job="plimsoll",action="evict",result="error"}', values: 0+1x40}
  - {series: 'plimsoll_rebalancer_paused{job="plimsoll",instance="a"}', values: 1x40}
  - {series: 'plimsoll_rebalancer_paused{job="plimsoll",instance="b"}', values: 0x40}
  - {series: 'plimsoll_dropped_events_total{job="plimsoll"}', values: 0+1x40}
  promql_expr_test:
  - expr: *firing
    eval_time: 40m
    exp_samples:
    - {labels: '{alertname="PlimsollNoLeader",name="plimsoll"}', value: 1}
    - {labels: '{alertname="PlimsollSchedulingErrors",profile="plimsoll"}', value: 1}
    - {labels: '{alertname="PlimsollSchedulingSlow"}', value: 1}
    - {labels: '{alertname="PlimsollPodsUnschedulable"}', value: 1}
    - {labels: '{alertname="PlimsollKubeletScrapesFailing",result="untrusted"}', value: 1}
    - {labels: '{alertname="PlimsollLoadStale",instance="a"}', value: 1}
    - {labels: '{alertname="PlimsollRescalesFailing"}', value: 1}
    - {labels: '{action="evict",alertname="PlimsollSizerFailing"}', value: 1}
    - {labels: '{alertname="PlimsollRebalancerPaused"}', value: 1}
    - {labels: '{alertname="PlimsollEventsDropped"}', value: 1}
