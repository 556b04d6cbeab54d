apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereports.moorline.dev
  labels: {app.kubernetes.io/name: moorline}
spec:
  group: moorline.dev
  scope: Cluster
  names: {kind: NodeReport, plural: nodereports, singular: nodereport}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: What the agent on the node of this name sees. Only that agent writes it.
          type: object
          properties:
            format: {type: integer}
            jobs:
              type: object
              additionalProperties:
                type: object
                # One owner for the whole, or the list of owners would be larger than the report.
                x-kubernetes-map-type: atomic
                properties:
                  heartbeat: {type: string, format: date-time}
                  validSeconds:
                    description: How long after the heartbeat this holds. 0 once the agent has stopped.
                    type: integer
                  version: {type: string}
                  data: {type: object, x-kubernetes-preserve-unknown-fields: true}
