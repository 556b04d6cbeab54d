apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  DATABASE_HOST: db.shop.svc
  CURRENCY: EUR
---
apiVersion: v1
kind: Secret
metadata:
  name: database
stringData:
  DATABASE_PASSWORD: only-an-example
