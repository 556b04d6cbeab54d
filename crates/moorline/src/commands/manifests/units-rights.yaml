apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorline-read-units
  labels: {app.kubernetes.io/name: moorline}
rules:
  - {apiGroups: [moorline.dev], resources: [hostunits], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: moorline-read-units
  labels: {app.kubernetes.io/name: moorline}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorline-read-units}
subjects:
  - {kind: ServiceAccount, name: moorline-agent, namespace: "$NAMESPACE"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
