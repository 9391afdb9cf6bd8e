apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: chartreleases.fleetward.io
spec:
  group: fleetward.io
  scope: Namespaced
  names:
    kind: ChartRelease
    listKind: ChartReleaseList
    plural: chartreleases
    singular: chartrelease
    categories: [fleetward]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Chart, type: string, jsonPath: .status.chart.name }
        - { name: Version, type: string, jsonPath: .status.chart.version }
        - { name: Revision, type: integer, jsonPath: .status.revision }
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message' }
      schema:
        openAPIV3Schema:
          description: A release of a Helm chart, which is rendered once for each change, applied, and repaired.
          type: object
          required: [spec]
          properties:
            apiVersion: &string { type: string }
            kind: *string
            metadata: { type: object }
            spec:
              description: The chart and its values, and how its objects are kept.
              type: object
              required: [chart]
              x-kubernetes-validations:
                - rule: "has(self.releaseName) == has(oldSelf.releaseName) && (!has(self.releaseName) || self.releaseName == oldSelf.releaseName)"
                  message: releaseName cannot change, since that would be another release
                - rule: "has(self.targetNamespace) == has(oldSelf.targetNamespace) && (!has(self.targetNamespace) || self.targetNamespace == oldSelf.targetNamespace)"
                  message: targetNamespace cannot change, since that would be another release
              properties:
                chart:
                  description: Where the chart is. Give repository, name and version, or url.
                  type: object
                  x-kubernetes-validations:
                    - rule: "has(self.url) != has(self.repository) && has(self.repository) == has(self.name) && has(self.name) == has(self.version)"
                      message: give repository, name and version, or else url
                  properties:
                    repository:
                      description: The URL of a Helm repository, or oci://REGISTRY/PATH without the chart's name.
                      type: string
                      maxLength: 4096
                      pattern: ^(https?|oci)://
                    name:
                      description: The chart's name there.
                      type: string
                      minLength: 1
                      maxLength: 253
                    version:
                      description: A version, or a range such as 1.x. A range is resolved once for each generation.
                      type: string
                      maxLength: 256
                    url:
                      description: The https URL of a packaged chart. Plain http needs sha256, or a loopback host.
                      type: string
                      maxLength: 4096
                      pattern: ^https?://
                    sha256:
                      description: The digest that the packaged chart must have, or in a registry, its manifest.
                      type: string
                      pattern: ^(sha256:)?[0-9a-fA-F]{64}$
                    secretRef:
                      description: A Secret in the same namespace with a login (.dockerconfigjson, username and password, or token), a private authority (ca.crt), or both.
                      type: object
                      required: [name]
                      properties:
                        name: &name { type: string, minLength: 1, maxLength: 253 }
                releaseName:
                  description: The release's name. The default is the ChartRelease's own.
                  type: string
                  maxLength: 53
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                targetNamespace:
                  description: The release's namespace. The default is the ChartRelease's own. It is created if it is missing, where the tenant may.
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                valuesFrom:
                  description: Values from Secrets and ConfigMaps in the same namespace, which are followed. They are merged in order, and then values.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.secret) != has(self.configMap)
                        message: give either secret or configMap
                    properties:
                      secret:
                        <<: *name
                        description: The name of a Secret.
                      configMap:
                        <<: *name
                        description: The name of a ConfigMap.
                      key:
                        <<: *name
                        description: Its entry. The default is values.yaml.
                      pointer:
                        description: A JSON pointer, such as /auth/password. The entry is then the text of that one value, and no YAML.
                        type: string
                        maxLength: 256
                        pattern: ^/
                values:
                  description: The chart's values.
                  type: object
                  # A server-side apply that empties a map leaves null.
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                patches:
                  description: Edits to the rendered objects and hooks, in order. Each must match one at least.
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: has(self.merge) != has(self.operations)
                        message: give either merge or operations
                    properties:
                      kind:
                        description: The kind of the objects, such as Deployment, or with its group, Deployment.apps.
                        type: string
                      name:
                        description: Only the objects of this name.
                        type: string
                      merge:
                        description: Fields to set. Lists whose items have names, such as containers, are merged by name.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      operations:
                        description: A JSON Patch, whose operations add, remove, replace, move and test.
                        type: array
                        maxItems: 100
                        items: { type: object, x-kubernetes-preserve-unknown-fields: true }
                test:
                  description: Run the chart's tests once for each revision. They then count towards Ready.
                  type: boolean
                health:
                  description: How to judge objects whose status follows no convention. The first rule that matches an object applies.
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    required: [kind]
                    x-kubernetes-validations:
                      - rule: has(self.condition) != has(self.pointer)
                        message: give either condition, or pointer and value
                    properties:
                      kind: &kind
                        description: The kind of the objects, such as Certificate, or with its group, Certificate.cert-manager.io.
                        type: string
                      name: &only
                        description: Only the objects of this name.
                        type: string
                      condition:
                        description: The type of a condition that must be True.
                        type: string
                      pointer:
                        description: A JSON pointer, such as /status/phase, at which the object must have value.
                        type: string
                        pattern: ^/
                      value:
                        description: What must be at pointer.
                        x-kubernetes-preserve-unknown-fields: true
                ignore:
                  description: Fields that others own. A listed value is applied until someone else changes the field, and then left alone.
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    required: [paths]
                    properties:
                      kind: *kind
                      name: *only
                      paths:
                        description: JSON pointers, such as /spec/replicas. A * stands for every key or item.
                        type: array
                        minItems: 1
                        maxItems: 100
                        items: { type: string, pattern: ^/ }
                adopt:
                  description: Take over the release of this name that Helm, Flux or Argo CD has installed. By default it is a conflict.
                  type: boolean
                onDelete:
                  description: What becomes of the release when this is deleted. The default is Delete, which still leaves CRDs, Namespaces, volumes and claims. Keep hands it to Helm.
                  type: string
                  enum: [Delete, Keep]
            status:
              description: What Fleetward has seen and done.
              type: object
              # Tools that follow the kstatus conventions take an object with no status for ready.
              default: { observedGeneration: -1 }
              properties:
                observedGeneration:
                  description: The generation that the status describes.
                  type: integer
                  format: int64
                chart:
                  description: The chart of the latest revision.
                  type: object
                  properties: { name: *string, version: *string, appVersion: *string, digest: *string }
                revision:
                  description: The latest revision, as helm history shows it.
                  type: integer
                operation:
                  description: What made it, which is Install, Upgrade, Rollback or Adoption.
                  type: string
                hooks:
                  description: Its hooks, in the order in which they run.
                  type: array
                  items:
                    type: object
                    properties: { event: *string, name: *string, phase: *string }
                notes:
                  description: The start of the chart's notes, without values from Secrets.
                  type: string
                conditions:
                  description: Ready, and Reconciling or Stalled while that is not True.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: *string
                      status: *string
                      reason: *string
                      message: *string
                      observedGeneration: { type: integer, format: int64 }
                      lastTransitionTime: { type: string, format: date-time }
