apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: registry.test/app:2
          args:
            - log=shop 2.0 starting
            - log=connected to db.shop.svc
            - sleep=500ms
            - "log=fatal: PAYMENT_GATEWAY_URL is not set"
            - exit=3
            - ready-after=2s
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: database}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {port: 80, targetPort: http}
