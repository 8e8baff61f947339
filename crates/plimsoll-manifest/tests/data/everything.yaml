# Every kind, with each field that a decoder reads set to something other than its default.
# SECRET marks what must not reach a snapshot.
- apiVersion: v1
  kind: Pod
  metadata:
    name: p
    generateName: p-
    namespace: shop
    uid: u
    resourceVersion: SECRET
    creationTimestamp: "2025-01-01T00:00:00Z"
    deletionTimestamp: "2026-01-01T00:00:00Z"
    deletionGracePeriodSeconds: 0
    finalizers: [example.com/hold]
    labels: &labels {app: a}
    ownerReferences: [{kind: ReplicaSet, name: r, controller: true}, {apiVersion: example.com/v1, kind: Job, name: o}]
    annotations: {kubectl.kubernetes.io/last-applied-configuration: SECRET, controller.kubernetes.io/pod-deletion-cost: "5",
                  kubernetes.io/config.mirror: "1", plimsoll.dev/ignore: drain}
    managedFields: [{manager: SECRET}]
  spec: &pod
    nodeName: a
    containers:
    - &container
      name: c
      image: i
      restartPolicy: Always
      resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]
      restartPolicyRules: [{action: RestartAllContainers}]
      volumeMounts: [{name: a, mountPath: /SECRET, bindMountOptions: [noexec]}]
      resources: &resources {requests: {cpu: "1"}, limits: {cpu: "2"}}
      ports: [{containerPort: 1, hostPort: 2, protocol: UDP, hostIP: 10.0.0.1}]
      command: [SECRET]
      args: [SECRET]
      env: [{name: A, value: SECRET}]
      envFrom: [{secretRef: {name: SECRET}}]
      livenessProbe: {httpGet: {httpHeaders: [{name: A, value: SECRET}]}}
      lifecycle: {preStop: {exec: {command: [SECRET]}}}
    initContainers: [*container]
    ephemeralContainers: [{name: d, command: [SECRET]}]
    imagePullSecrets: [{name: SECRET}]
    fieldOfTheFuture: SECRET
    resources: *resources
    overhead: {cpu: 1m}
    nodeSelector: *labels
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: &nodes
          nodeSelectorTerms: [{matchExpressions: [{key: k, operator: Exists}]}]
      podAffinity: &near {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: k, labelSelector: {}}]}
      podAntiAffinity: *near
    topologySpreadConstraints: [{maxSkew: 2, topologyKey: k, whenUnsatisfiable: DoNotSchedule}]
    tolerations: &tolerations [{key: k, operator: Equal, value: v, effect: NoExecute, tolerationSeconds: 5}]
    hostNetwork: true
    serviceAccountName: robot
    os: {name: windows}
    securityContext: {windowsOptions: {hostProcess: true, gmsaCredentialSpec: SECRET}}
    schedulerName: other
    schedulingGates: [{name: g}]
    priority: 5
    priorityClassName: high
    preemptionPolicy: Never
    runtimeClassName: r
    resourceClaims: [{name: gpu, resourceClaimTemplateName: t}, {name: nic, resourceClaimName: c}]
    hostUsers: false
    workloadRef: {name: gang}
    schedulingGroup: {podGroupName: gang}
    activeDeadlineSeconds: 9
    volumes:
    - {name: a, persistentVolumeClaim: {claimName: c}}
    - name: b
      ephemeral:
        volumeClaimTemplate: &claimTemplate
          metadata: {name: data, annotations: {volume.beta.kubernetes.io/storage-class: old, note: SECRET}}
          spec: &claim
            accessModes: [ReadWriteOnce]
            storageClassName: s
            resources: {requests: {storage: 1Gi}}
            selector: &selector {matchLabels: *labels}
            volumeMode: Block
            volumeAttributesClassName: fast
            volumeName: v
    - {name: c, awsElasticBlockStore: {volumeID: v, readOnly: true}}
    - {name: d, azureDisk: {diskURI: v, readOnly: true}}
    - {name: e, cinder: {volumeID: v, readOnly: true, secretRef: {name: SECRET}}}
    - {name: f, gcePersistentDisk: {pdName: v, readOnly: true}}
    - {name: g, iscsi: {iqn: v, readOnly: true, secretRef: {name: SECRET}}}
    - {name: h, portworxVolume: {volumeID: v, readOnly: true}}
    - {name: i, rbd: {image: v, pool: p, monitors: [m], readOnly: true, keyring: SECRET}}
    - {name: j, secret: {secretName: SECRET}}
    - {name: k, csi: {driver: d, volumeAttributes: {a: SECRET}}}
    - {name: l, hostPath: {path: /SECRET}}
    - {name: m, emptyDir: {}}
    - {name: o, image: {reference: data}}
  status:
    phase: Running
    message: SECRET
    startTime: "2026-01-01T00:00:00Z"
    nominatedNodeName: a
    conditions:
    - {type: PodScheduled, status: "False", reason: Unschedulable, message: "no \"room\"\n"}
    - {type: Ready, status: "False", lastTransitionTime: "2026-01-01T00:00:00Z", message: SECRET}
    - {type: DisruptionTarget, status: "True", reason: PreemptionByScheduler}
    - {type: PodResizePending, status: "True", reason: Infeasible}
    containerStatuses: &statuses
    - name: c
      resources: {requests: {cpu: "3"}}
      allocatedResources: {memory: 1Gi}
      lastState: {terminated: {reason: OOMKilled, finishedAt: "2026-01-01T00:00:00Z", message: SECRET}}
    initContainerStatuses: *statuses
    resources: {requests: {cpu: "4"}}
    allocatedResources: {cpu: "5"}
    resourceClaimStatuses: [{name: gpu, resourceClaimName: p-gpu}]
    extendedResourceClaimStatus: {resourceClaimName: p-extended}
- apiVersion: v1
  kind: Node
  metadata: {name: a, uid: u, annotations: {any_metric: "0.5,2026-01-01T00:00:00Z", note: "SECRET,2026-01-01T00:00:00Z"}}
  spec: {unschedulable: true, taints: [{key: k, value: v, effect: NoExecute}], providerID: SECRET}
  status: {allocatable: {pods: "9"}, images: [{names: [i], sizeBytes: 7}], addresses: [{address: SECRET}],
           nodeInfo: {kubeletVersion: v1.36.2, machineID: SECRET}, declaredFeatures: [A],
           conditions: [{type: Ready, status: Unknown, message: SECRET}]}
- {apiVersion: v1, kind: Node, metadata: {name: b, uid: u}, status: {capacity: {pods: "8"}}}
- {apiVersion: v1, kind: Namespace, metadata: &meta {name: x, namespace: shop, uid: u, labels: *labels, annotations: {note: SECRET}}}
- apiVersion: v1
  kind: Namespace
  metadata:
    name: ruled
    uid: u
    annotations:
      scheduler.alpha.kubernetes.io/node-selector: pool=a
      scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "a", "operator": "Exists"}]'
      scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "b", "operator": "Exists"}]'
- {apiVersion: v1, kind: Namespace, metadata: {name: project, uid: u, annotations: {openshift.io/node-selector: pool=b}}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: shop, uid: u, annotations: {role: SECRET}}, secrets: [{name: SECRET}]}
- apiVersion: apps/v1
  kind: Deployment
  metadata: *meta
  status: {conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, message: forbidden}]}
  spec: &workload
    replicas: 3
    selector: *selector
    strategy: {rollingUpdate: {maxSurge: 0}}
    minReadySeconds: 5
    paused: true
    template: &template {metadata: {labels: *labels, annotations: {checksum: SECRET}}, spec: *pod}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: *meta, spec: *workload}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: *meta, spec: *workload}
- {apiVersion: v1, kind: ReplicationController, metadata: *meta, spec: {replicas: 2, selector: *labels, template: *template}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: *meta
  status: {updateRevision: db-1, currentRevision: db-0}
  spec: {template: *template, podManagementPolicy: Parallel, ordinals: {start: 4}, updateStrategy: {rollingUpdate: {partition: 1}}, volumeClaimTemplates: [*claimTemplate]}
- apiVersion: apps/v1
  kind: ControllerRevision
  metadata: {name: db-0, uid: u, ownerReferences: [{kind: StatefulSet, name: x, controller: true}]}
  revision: 2
  data: {spec: {template: *template}, other: SECRET}
- {apiVersion: batch/v1, kind: Job, metadata: *meta, spec: &job {podReplacementPolicy: Failed, parallelism: 5, completions: 6, template: *template}, status: {succeeded: 2}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: held, uid: u}, spec: {suspend: true, template: *template}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: over, uid: u}, spec: *job, status: {conditions: [{type: Failed, status: "True", message: SECRET}]}}
- {apiVersion: batch/v1, kind: CronJob, metadata: *meta, spec: {jobTemplate: {metadata: *meta, spec: *job}}}
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: held, uid: u}, spec: {suspend: true, jobTemplate: {spec: *job}}}
- {apiVersion: v1, kind: Service, metadata: *meta, spec: {selector: *labels, externalName: SECRET}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: *meta
  spec: {scaleTargetRef: {kind: Deployment, name: x}, minReplicas: 2, maxReplicas: 7}
- apiVersion: plimsoll.dev/v1alpha1
  kind: Autoscaler
  metadata: *meta
  spec:
    scaleTargetRef: {kind: Deployment, name: x}
    maxReplicas: 7
    metrics:
    - {type: Pods, pods: {metric: {name: rps}, target: {type: AverageValue, averageValue: "5"}}}
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
    adaptive: {unservedPercent: 0.5}
    behavior: {scaleDown: {selectPolicy: Disabled}}
    dryRun: true
  status:
    currentReplicas: 2
    desiredReplicas: 3
    lastScaleTime: "2026-01-01T00:00:00Z"
    conditions: [{type: AbleToScale, status: "True", reason: DryRun}]
- apiVersion: metrics.k8s.io/v1beta1
  kind: PodMetrics
  metadata: *meta
  timestamp: "2026-01-01T00:00:00Z"
  window: 15.2s
  containers: [{name: a, usage: {cpu: 5n}}]
- {apiVersion: metrics.k8s.io/v1beta1, kind: NodeMetrics, metadata: *meta, timestamp: "2026-01-01T00:00:00Z", usage: {cpu: 5n}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: *meta
  spec: {unhealthyPodEvictionPolicy: AlwaysAllow, selector: *selector, minAvailable: 1, maxUnavailable: 10%}
  status: {expectedPods: 4, conditions: [{type: DisruptionAllowed, status: "False", reason: SyncFailed, message: no scale}], disruptionsAllowed: 1, disruptedPods: {p: "2026-01-01T00:00:00Z"}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: *meta, value: 5, globalDefault: true, preemptionPolicy: Never, description: SECRET}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: *meta, overhead: {podFixed: &cpu {cpu: "1"}}, scheduling: {nodeSelector: *labels, tolerations: *tolerations}}
- apiVersion: v1
  kind: LimitRange
  metadata: *meta
  spec: {limits: [{type: Container, min: *cpu, max: *cpu, default: *cpu, defaultRequest: *cpu, maxLimitRequestRatio: *cpu}]}
- apiVersion: v1
  kind: ResourceQuota
  metadata: *meta
  spec: {hard: *cpu, scopes: [BestEffort], scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}}
  status: {used: *cpu}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: c, uid: u, annotations: {pv.kubernetes.io/bind-completed: "yes", volume.kubernetes.io/selected-node: a}}
  spec: *claim
  status: {phase: Bound}
- apiVersion: v1
  kind: PersistentVolume
  metadata: *meta
  spec:
    capacity: {storage: 1Gi}
    accessModes: [ReadWriteOnce]
    storageClassName: s
    volumeMode: Block
    volumeAttributesClassName: fast
    nodeAffinity: {required: *nodes}
    claimRef: {namespace: shop, name: c, uid: u}
    mountOptions: [password=SECRET]
    csi: {driver: d, volumeHandle: h, volumeAttributes: {a: SECRET}, nodeStageSecretRef: {name: SECRET}}
  status: {phase: Bound}
- {apiVersion: v1, kind: PersistentVolume, metadata: {name: disk, uid: u}, spec: {gcePersistentDisk: {pdName: v}}}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: s, uid: u, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
  provisioner: d
  parameters: {key: SECRET}
  volumeBindingMode: WaitForFirstConsumer
  allowedTopologies: [{matchLabelExpressions: [{key: k, values: [v]}]}]
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: old, uid: u, annotations: {storageclass.beta.kubernetes.io/is-default-class: "true"}}
  provisioner: d
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: a, uid: u, annotations: {storage.alpha.kubernetes.io/migrated-plugins: kubernetes.io/gce-pd}}, spec: {drivers: [{name: d, allocatable: {count: 3}, topologyKeys: [k]}]}}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: *meta, spec: {storageCapacity: true, attachRequired: false, preventPodSchedulingIfMissing: true}}
- apiVersion: resource.k8s.io/v1
  kind: DeviceClass
  metadata: *meta
  spec: {selectors: &cel [{cel: {expression: "true"}}], extendedResourceName: example.com/gpu}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: *meta
  spec:
    driver: d
    pool: {name: p, generation: 2, resourceSliceCount: 1}
    perDeviceNodeSelection: true
    sharedCounters: [{name: s, counters: &counters {memory: {value: 1Gi}}}]
    devices:
    - name: a
      nodeName: a
      attributes: {i: {int: 1}, b: {bool: true}, s: {string: x}, v: {version: 1.0.0}}
      capacity:
        memory: {value: 8Gi, requestPolicy: {default: 1Gi, validRange: {min: 1Gi, max: 4Gi, step: 1Gi}}}
        cores: {value: "8", requestPolicy: {default: "1", validValues: ["1", "2"]}}
      allowMultipleAllocations: true
      consumesCounters: [{counterSet: s, counters: *counters}]
      taints: [{key: k, value: v, effect: NoSchedule}]
      bindsToNode: true
      bindingConditions: [Attached]
      bindingFailureConditions: [Failed]
    - {name: b, nodeSelector: *nodes}
    - {name: c, allNodes: true}
- apiVersion: resource.k8s.io/v1
  kind: DeviceTaintRule
  metadata: *meta
  spec: {deviceSelector: {driver: d, pool: p, device: a}, taint: {key: k, effect: NoExecute}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: *meta
  spec:
    spec: &deviceClaim
      devices:
        requests:
        - name: a
          exactly: {deviceClassName: x, selectors: *cel, count: 2, adminAccess: true, tolerations: *tolerations, capacity: {requests: {memory: 1Gi}}}
        - {name: b, firstAvailable: [{name: all, deviceClassName: x, allocationMode: All}]}
        constraints: [{requests: [a], matchAttribute: d/i}, {distinctAttribute: d/s}]
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata:
    name: c
    uid: u
    finalizers: [resource.kubernetes.io/delete-protection]
    annotations: {resource.kubernetes.io/extended-resource-claim: "true"}
    ownerReferences: [{kind: Pod, name: p, uid: u, controller: true}]
  spec: *deviceClaim
  status:
    allocation:
      nodeSelector: *nodes
      devices:
        results: [{request: a, driver: d, pool: p, device: a, shareID: s, consumedCapacity: {memory: 1Gi}, bindingConditions: [Attached]}]
        config: [{source: FromClaim, opaque: {driver: d, parameters: {key: SECRET}}}]
    reservedFor: [{resource: pods, name: p, uid: u}]
    devices: [{driver: d, pool: p, device: a, data: {key: SECRET}, conditions: [{type: Attached, status: "True", reason: Done}]}]
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: *meta, storageClassName: s, nodeTopology: {}, maximumVolumeSize: 1Gi}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: total, uid: u}, storageClassName: s, capacity: 2Gi}
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata: *meta
  spec: {nodeName: a, source: {persistentVolumeName: v, inlineVolumeSpec: {csi: {volumeAttributes: {a: SECRET}}}}}
  status: {attachmentMetadata: {a: SECRET}}
- apiVersion: plimsoll.dev/v1alpha1
  kind: LoadPolicy
  metadata: {name: default, uid: load-policy}
  spec: {maxSampleAge: 90s, hardLimit: {cpu: 85, memory: 90}}
- apiVersion: autoscaling.k8s.io/v1
  kind: VerticalPodAutoscaler
  metadata: {name: web, uid: vertical, annotations: {note: SECRET}}
  spec:
    targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
    recommenders: [{name: plimsoll}]
    updatePolicy:
      updateMode: InPlaceOrRecreate
      minReplicas: 3
      evictionRequirements: [{resources: [cpu], changeRequirement: TargetHigherThanRequests}]
    resourcePolicy:
      containerPolicies:
      - {containerName: "*", mode: Auto, minAllowed: {cpu: 10m}, maxAllowed: {cpu: 2}, controlledResources: [cpu], controlledValues: RequestsOnly}
- apiVersion: plimsoll.dev/v1alpha1
  kind: RebalancePolicy
  metadata: {name: default, uid: rebalance-policy}
  spec: {dryRun: true, hotCpuPercent: 70, emptyBelowPercent: 20, excludedNamespaces: [shop]}
- apiVersion: plimsoll.dev/v1alpha1
  kind: Move
  metadata: {name: web-1-abcde, uid: move}
  spec:
    pod: web-1
    podUid: u
    workload: Deployment/web
    controllerKind: ReplicaSet
    controllerName: web-abc
    newestPodAt: "2026-01-01T00:00:00Z"
    from: a
    to: b
    holdsRoom: true
    reason: its node is hot
    plannedAt: "2026-01-01T01:00:00Z"
    expiresAt: "2026-01-01T01:10:00Z"
  status: {phase: Completed}
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: general, uid: u}
  spec:
    weight: 10
    replicas: 2
    limits: {cpu: 100}
    disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 1m}
    template:
      metadata: {labels: {a: b}, annotations: {a: SECRET}}
      spec:
        nodeClassRef: {group: karpenter.k8s.aws, apiVersion: karpenter.k8s.aws/v1, name: default}
        requirements: [{key: k, operator: In, values: [v, w], minValues: 2}]
        taints: [{key: k, value: v, effect: NoSchedule}]
  status: {conditions: [{type: Ready, status: "False", message: SECRET}]}
- apiVersion: karpenter.sh/v1alpha1
  kind: NodeOverlay
  metadata: {name: fixed, uid: u}
  spec: {weight: 1, price: "0.5", capacity: {example.com/device: 1}, requirements: [{key: k, operator: Gte, values: ["2"]}]}
- {apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: less, uid: u}, spec: {priceAdjustment: -10%}}
- apiVersion: karpenter.k8s.aws/v1
  kind: EC2NodeClass
  metadata: {name: default, uid: u}
  spec:
    amiFamily: Custom
    amiSelectorTerms: [{alias: bottlerocket@latest}]
    userData: SECRET
    kubelet: {maxPods: 50, podsPerCore: 10, kubeReserved: {cpu: 100m}, systemReserved: {cpu: 50m}, evictionHard: {memory.available: 5%}}
    blockDeviceMappings: [{rootVolume: true, ebs: {volumeSize: 50Gi, kmsKeyID: SECRET}}, {ebs: {volumeSize: 9Gi}}]
  status: {subnets: [{zone: eu-west-1a, zoneID: euw1-az1}]}
- {apiVersion: eks.amazonaws.com/v1, kind: NodeClass, metadata: {name: default, uid: u}, spec: {ephemeralStorage: {size: 80Gi}, role: SECRET}}
- {apiVersion: karpenter.azure.com/v1beta1, kind: AKSNodeClass, metadata: {name: default, uid: u}, spec: {osDiskSizeGB: 64, maxPods: 30}}
- apiVersion: cluster.x-k8s.io/v1beta1
  kind: MachineDeployment
  metadata:
    name: workers
    uid: u
    annotations:
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "5"
      capacity.cluster-autoscaler.kubernetes.io/cpu: "4"
      capacity.cluster-autoscaler.kubernetes.io/memory: 16Gi
      capacity.cluster-autoscaler.kubernetes.io/labels: a=b
      capacity.cluster-autoscaler.kubernetes.io/taints: k=v:NoSchedule
- {apiVersion: cluster.x-k8s.io/v1beta1, kind: MachineSet, metadata: {name: workers-1, uid: u}}
- {apiVersion: cluster.x-k8s.io/v1beta1, kind: MachinePool, metadata: {name: more, uid: u}}
- apiVersion: argoproj.io/v1alpha1
  kind: Rollout
  metadata: {name: blue, uid: u}
  spec:
    replicas: 2
    selector: {matchLabels: {app: blue}}
    template: {metadata: {labels: {app: blue}}, spec: {containers: [{name: c, image: i, args: [SECRET]}]}}
    strategy: {blueGreen: {activeService: SECRET}}
- apiVersion: argoproj.io/v1alpha1
  kind: Rollout
  metadata: {name: canary, uid: u}
  spec:
    workloadRef: {kind: Deployment, name: absent}
    strategy:
      canary:
        dynamicStableScale: true
        trafficRouting: {nginx: {stableIngress: SECRET}}
        steps: [{setWeight: 30}, {analysis: {args: [{name: token, value: SECRET}]}}]
- apiVersion: keda.sh/v1alpha1
  kind: ScaledObject
  metadata: {name: queue, uid: u, annotations: {autoscaling.keda.sh/paused-replicas: "3"}}
  spec:
    scaleTargetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: blue}
    minReplicaCount: 1
    maxReplicaCount: 9
    triggers: [{type: rabbitmq, metadata: {host: SECRET}}]
