apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tektoninstallersets.operator.tekton.dev
spec:
  group: operator.tekton.dev
  scope: Cluster
  names:
    kind: TektonInstallerSet
    listKind: TektonInstallerSetList
    plural: tektoninstallersets
    singular: tektoninstallerset
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message' }
      schema:
        openAPIV3Schema:
          description: Kubernetes objects that are installed together, and kept as they are listed.
          type: object
          properties:
            apiVersion: &string { type: string }
            kind: *string
            metadata: { type: object }
            spec:
              type: object
              # A server-side apply that removes the last field leaves null behind.
              nullable: true
              properties:
                manifests:
                  description: A list of complete objects, each with its own namespace.
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration: { type: integer, format: int64 }
                annotations: { type: object, additionalProperties: *string }
                conditions:
                  description: One for each stage of the installation, and Ready.
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: *string
                      status: *string
                      reason: *string
                      message: *string
                      severity: *string
                      lastTransitionTime: *string
