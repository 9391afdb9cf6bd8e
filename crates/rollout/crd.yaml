# `crd()` adds the fields that a ManifestSet has too: sources, health, ignore, adopt and conditions.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetrollouts.fleetward.io
spec:
  group: fleetward.io
  scope: Namespaced
  names:
    kind: FleetRollout
    listKind: FleetRolloutList
    plural: fleetrollouts
    singular: fleetrollout
    categories: [fleetward]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Phase, type: string, jsonPath: .status.phase }
        - { name: Revision, type: integer, jsonPath: .status.revision }
        - { name: Clusters, type: integer, jsonPath: .status.clusters }
        - { name: Healthy, type: integer, jsonPath: .status.healthy }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message' }
      schema:
        openAPIV3Schema:
          description: Kubernetes objects that Fleetward carries to many clusters, in waves that stop and roll back.
          type: object
          required: [spec]
          properties:
            apiVersion: &string { type: string }
            kind: *string
            metadata: { type: object }
            spec:
              description: What the clusters get, which clusters, and how fast.
              type: object
              required: [clusters]
              x-kubernetes-validations:
                - rule: >-
                    (has(self.resources) && size(self.resources) > 0) || (has(self.sources) && size(self.sources) > 0)
                    || (has(self.secrets) && size(self.secrets) > 0)
                  message: list at least one object in resources, one source or one Secret
              properties:
                clusters: &selector
                  description: A label selector, as for kubectl -l. "*" is every cluster.
                  type: string
                  minLength: 1
                  maxLength: 4096
                values:
                  description: What ${values.NAME} stands for in resources.
                  type: object
                  # A server-side apply that empties a map leaves null.
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                overrides:
                  description: Other values for some clusters. Those that match are merged over values, in order.
                  type: array
                  maxItems: 1000
                  items:
                    type: object
                    required: [clusters, values]
                    properties:
                      clusters: *selector
                      values:
                        description: What takes the place of those values.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                resources:
                  description: >-
                    Complete objects, of 1 MiB in all. One that has no namespace gets the rollout's. A string may refer to
                    ${values.NAME}, ${cluster.name} and ${cluster.labels.KEY}; $${ stands for ${.
                  type: array
                  maxItems: 1980
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [apiVersion, kind]
                    properties:
                      apiVersion: *string
                      kind: *string
                secrets:
                  description: Secrets beside the rollout, to be made in each cluster. Each needs the label fleetward.io/distribute=true.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: set
                  items: { type: string, minLength: 1, maxLength: 253 }
                secretNamespaces:
                  description: The namespaces in which each of secrets is made. The default is the rollout's own.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: set
                  items: { type: string, maxLength: 63, pattern: "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" }
                waves:
                  description: >-
                    A cluster is in the first wave that takes it, and the others form a last one, named rest. With none,
                    one cluster goes first.
                  type: array
                  maxItems: 20
                  x-kubernetes-validations:
                    - rule: self.all(wave, self.exists_one(other, other.name == wave.name))
                      message: each wave needs a name of its own
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: What approvals and the status call it.
                        type: string
                        maxLength: 63
                        pattern: ^[a-zA-Z0-9]([-a-zA-Z0-9_.]*[a-zA-Z0-9])?$
                      clusters:
                        <<: *selector
                        description: A label selector for the clusters that it takes. The default is all that are left.
                      limit:
                        <<: &amount
                          x-kubernetes-int-or-string: true
                          anyOf: [{ type: integer }, { type: string }]
                          minimum: 0
                          pattern: ^(100|[0-9]{1,2})%$
                        description: How many of those it takes at most, as a number or a percentage. They are chosen among the reachable.
                      soak:
                        <<: &duration { type: string, maxLength: 32, pattern: "^([0-9]+(ms|s|m|h|d))+$" }
                        description: For how long the whole wave must stay healthy before the next starts, such as 30m.
                      approval:
                        description: Whether the wave waits for `fleetward rollout approve` before it starts.
                        type: boolean
                maxConcurrent:
                  <<: *amount
                  description: How many clusters may be changing at once, as a number or a percentage of those selected. The default is 25%.
                maxFailures:
                  <<: *amount
                  description: How many clusters may fail with a revision before it is withdrawn. The default is 0.
                maxUnreachable:
                  <<: *amount
                  description: How many unreachable or paused clusters a wave may skip, as a number or a percentage of the wave. The default is 10%.
                timeout:
                  <<: *duration
                  description: How soon after its write a cluster must be healthy. The default is 10m.
                onFailure:
                  description: Whether a withdrawn revision's unproven clusters return to what they had. The default is Rollback.
                  type: string
                  enum: [Rollback, Halt]
                onRemoval:
                  description: What becomes of a cluster's objects when it is deselected, or the rollout deleted. The default is Keep.
                  type: string
                  enum: [Keep, Delete]
            status:
              description: How far the rollout has come. `fleetward rollout status` has every cluster.
              type: object
              # Tools that follow the kstatus conventions take an object with no status for ready.
              default: { observedGeneration: -1 }
              properties:
                observedGeneration:
                  description: The generation that the status describes.
                  type: integer
                  format: int64
                phase:
                  description: Progressing, AwaitingApproval, Paused, Halted or Complete.
                  type: string
                revision:
                  description: The revision that the spec stands for.
                  type: integer
                  format: int64
                clusters: &clusters { type: integer, description: How many clusters there are. }
                healthy: &healthy { type: integer, description: How many have the revision and are healthy. }
                leftBehind: { type: integer, description: How many deselected clusters keep what they had. }
                waves:
                  description: The waves, in order.
                  type: array
                  items:
                    type: object
                    properties:
                      name: *string
                      state: { type: string, description: "Waiting, AwaitingApproval, Active, Soaking, Passed or Stopped." }
                      clusters: *clusters
                      healthy: *healthy
                      updating: { type: integer, description: How many are changing. }
                      failed: { type: integer, description: "How many have failed, are unhealthy or were rolled back." }
                      unavailable: { type: integer, description: How many are unreachable or paused. }
                problems:
                  description: The first few clusters that have a problem.
                  type: array
                  items:
                    type: object
                    properties:
                      cluster: *string
                      state: *string
                      message: *string
