# Two days on a small cluster. The load in load.csv is made up: smooth daily curves with a little noise.
apiVersion: plimsoll.dev/v1alpha1
kind: Scenario
metadata: {name: two-days}
spec:
  duration: 48h
  warmup: 24h
  startupDelay: 60s
  load: load.csv
  # Releases, twice a day. A scheduler can move a pod only when it is replaced.
  events:
  - {at: 9h, restart: deployment/indexer}
  - {at: 9h5m, restart: deployment/checkout}
  - {at: 9h10m, restart: deployment/search}
  - {at: 9h15m, restart: deployment/reports}
  - {at: 9h20m, restart: deployment/queue}
  - {at: 9h25m, restart: deployment/admin}
  - {at: 9h30m, restart: deployment/catalog}
  - {at: 9h35m, restart: deployment/legacy}
  - {at: 22h, restart: deployment/legacy}
  - {at: 22h5m, restart: deployment/queue}
  - {at: 22h10m, restart: deployment/catalog}
  - {at: 22h15m, restart: deployment/search}
  - {at: 22h20m, restart: deployment/admin}
  - {at: 22h25m, restart: deployment/checkout}
  - {at: 22h30m, restart: deployment/indexer}
  - {at: 22h35m, restart: deployment/reports}
  - {at: 33h, restart: deployment/catalog}
  - {at: 33h5m, restart: deployment/search}
  - {at: 33h10m, restart: deployment/indexer}
  - {at: 33h15m, restart: deployment/admin}
  - {at: 33h20m, restart: deployment/checkout}
  - {at: 33h25m, restart: deployment/legacy}
  - {at: 33h30m, restart: deployment/queue}
  - {at: 33h35m, restart: deployment/reports}
  - {at: 41h, restart: deployment/checkout}
  - {at: 41h5m, restart: deployment/reports}
  - {at: 41h10m, restart: deployment/legacy}
  - {at: 41h15m, restart: deployment/catalog}
  - {at: 41h20m, restart: deployment/search}
  - {at: 41h25m, restart: deployment/indexer}
  - {at: 41h30m, restart: deployment/admin}
  - {at: 41h35m, restart: deployment/queue}
