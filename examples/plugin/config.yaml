apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: false   # one copy runs; remove this to run several
profiles:
- schedulerName: my-scheduler
  plugins:
    multiPoint:
      enabled:
      - name: TeamNodes
      - name: LowPrice
        weight: 5
  pluginConfig:
  - name: TeamNodes
    args:
      label: example.com/team
  - name: LowPrice
    args:
      label: example.com/price
      highestPrice: 10
