apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: moorline-units
  namespace: "$NAMESPACE"
  labels: {app.kubernetes.io/name: moorline}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: moorline, app.kubernetes.io/component: units}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorline, app.kubernetes.io/component: units}
    spec:
      serviceAccountName: moorline-agent
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: $IMAGE
          command: [moorline, agent, --units, "--node=$(NODE)", "--listen=127.0.0.1:9468"]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9468, path: /healthz}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          # AppArmor and SELinux keep any other container from the host's bus.
          securityContext: {privileged: true, runAsUser: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: units, mountPath: /etc/systemd/system}
            - {name: state, mountPath: /var/lib/moorline}
            - {name: bus, mountPath: /var/run/dbus}
      volumes:
        - {name: units, hostPath: {path: /etc/systemd/system, type: Directory}}
        - {name: state, hostPath: {path: /var/lib/moorline, type: DirectoryOrCreate}}
        - {name: bus, hostPath: {path: /run/dbus, type: Directory}}
