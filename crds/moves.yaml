# Generated from the types of plimsoll-model by `UPDATE_CRDS=1 cargo test`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: moves.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    kind: Move
    plural: moves
    singular: move
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pod
      name: Pod
      type: string
    - jsonPath: .spec.from
      name: From
      type: string
    - jsonPath: .spec.to
      name: To
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Records one move of a pod. Only Plimsoll's rebalancer should create one.
        properties:
          spec:
            description: Which pod is moved, and where. The rebalancer writes this once.
            properties:
              controllerKind:
                description: The kind of the controller that makes the replacement.
                type: string
              controllerName:
                description: That controller's name.
                type: string
              expiresAt:
                description: >-
                  When the room is given up, and the move has failed unless the replacement is
                  ready.
                format: date-time
                type: string
              from:
                description: The node that the pod leaves.
                type: string
              holdsRoom:
                description: Whether Plimsoll's scheduler places the replacement, and so holds its room.
                type: boolean
              newestPodAt:
                description: >-
                  When the controller's newest pod was created. One that is created later is the
                  replacement.
                format: date-time
                type: string
              plannedAt:
                description: When the move was planned.
                format: date-time
                type: string
              pod:
                description: The name of the pod that is evicted.
                type: string
              podUid:
                description: That pod's UID, so that no later pod of its name is evicted.
                type: string
              reason:
                description: Why the pod is moved.
                type: string
              to:
                description: The node that the replacement is meant for.
                type: string
              workload:
                description: The pod's workload, such as Deployment/web.
                type: string
            required:
            - pod
            - podUid
            - workload
            - controllerKind
            - controllerName
            - newestPodAt
            - from
            - to
            - holdsRoom
            - reason
            - plannedAt
            - expiresAt
            type: object
          status:
            description: How far the move has come.
            properties:
              message:
                default: ""
                description: How the move ended.
                type: string
              phase:
                default: Planned
                description: Planned, Held and Evicted in turn, and then Completed, Cancelled or Failed.
                enum:
                - Planned
                - Held
                - Evicted
                - Completed
                - Cancelled
                - Failed
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
