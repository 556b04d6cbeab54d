# RBAC cannot say "only for its own node", so this does. It comes before the right that it narrows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: moorline-own-token
  labels: {app.kubernetes.io/name: moorline}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts/token]}
  matchConditions:
    - name: agents
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:moorline-agent'
  validations:
    - message: an agent may get only a token that is bound to its own Node
      reason: Forbidden
      expression: >-
        object.spec.?boundObjectRef.kind.orValue('') == 'Node' &&
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.spec.boundObjectRef.name]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: moorline-own-token
  labels: {app.kubernetes.io/name: moorline}
spec:
  policyName: moorline-own-token
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: moorline-renew-token
  namespace: kube-system
  labels: {app.kubernetes.io/name: moorline}
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [moorline-agent], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: moorline-renew-token
  namespace: kube-system
  labels: {app.kubernetes.io/name: moorline}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorline-renew-token}
subjects:
  - {kind: ServiceAccount, name: moorline-agent, namespace: kube-system}
