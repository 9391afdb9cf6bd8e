apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: manifestsets.fleetward.io
spec:
  group: fleetward.io
  scope: Namespaced
  names:
    kind: ManifestSet
    listKind: ManifestSetList
    plural: manifestsets
    singular: manifestset
    categories: [fleetward]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Objects, type: integer, jsonPath: .status.objects }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message' }
      schema:
        openAPIV3Schema:
          description: Kubernetes objects that are applied in order, repaired, and pruned when they are no longer listed.
          type: object
          required: [spec]
          properties:
            apiVersion: &string { type: string }
            kind: *string
            metadata: { type: object }
            spec:
              description: The objects, and how they are kept.
              type: object
              x-kubernetes-validations:
                - rule: (has(self.resources) && size(self.resources) > 0) || (has(self.sources) && size(self.sources) > 0)
                  message: list at least one object in resources, or one source
              properties:
                resources:
                  description: Complete objects, of 1 MiB in all. One that has no namespace gets the set's.
                  type: array
                  maxItems: 1980
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    required: [apiVersion, kind]
                    properties:
                      apiVersion: *string
                      kind: *string
                sources:
                  description: More objects, from elsewhere. Each source is YAML, JSON, or a .tar.gz of such files.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: "[has(self.url), has(self.oci), has(self.configMap), has(self.secret)].filter(it, it).size() == 1"
                        message: give exactly one of url, oci, configMap and secret
                      - rule: "!has(self.sha256) || has(self.url)"
                        message: sha256 goes with url; an oci reference ends in @sha256:DIGEST
                      - rule: "!(has(self.secretRef) || has(self.path)) || has(self.url) || has(self.oci)"
                        message: secretRef and path go with url or oci
                    properties:
                      url:
                        description: An https URL. Plain http needs sha256, or a loopback host.
                        type: string
                        maxLength: 4096
                        pattern: ^https?://
                      sha256:
                        description: The digest that the file at url must have. Without it, the file is fetched once for each generation.
                        type: string
                        pattern: ^(sha256:)?[0-9a-fA-F]{64}$
                      oci:
                        description: An artifact in a registry, as REGISTRY/REPOSITORY:TAG or with @sha256:DIGEST. A tag is resolved once for each generation.
                        type: string
                        maxLength: 1024
                      path:
                        description: Only this file or folder of the archive or artifact.
                        type: string
                        maxLength: 1024
                      secretRef:
                        description: A Secret in the same namespace with a login (.dockerconfigjson, username and password, or token), a private authority (ca.crt), or both.
                        type: object
                        required: [name]
                        properties:
                          name: &name { type: string, minLength: 1, maxLength: 253 }
                      configMap:
                        <<: *name
                        description: A ConfigMap in the same namespace, each of whose entries holds objects.
                      secret:
                        <<: *name
                        description: A Secret in the same namespace, each of whose entries holds objects.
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
                  description: Take over objects that exist already, and that nothing else controls. By default they are a conflict.
                  type: boolean
                onDelete:
                  description: What becomes of the objects when the set is deleted. The default is Delete, which still leaves CRDs, Namespaces, volumes and claims.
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
                objects:
                  description: How many objects were last applied.
                  type: integer
                digests:
                  description: The digest of what was last applied from each url and oci source, in their order.
                  type: array
                  items: *string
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
