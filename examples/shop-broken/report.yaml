apiVersion: batch/v1
kind: CronJob
metadata:
  name: sales-report
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: report
              image: registry.test/app:1
              args: [log=report sent, exit=0]
              envFrom:
                - configMapRef: {name: settings}
                - secretRef: {name: database}
