# A bare pod runs to its end, with its log shown, before any workload is touched.
apiVersion: v1
kind: Pod
metadata:
  name: migrate-1
spec:
  restartPolicy: Never
  containers:
    - name: migrate
      image: registry.test/app:1
      args:
        - log=creating table orders
        - sleep=1s
        - log=adding index orders_by_customer
        - sleep=1s
        - log=schema is at version 2
        - exit=0
      envFrom:
        - configMapRef: {name: settings}
        - secretRef: {name: database}
