apiVersion: v1
kind: Service
metadata:
  name: cadnode-dicom
spec:
  type: LoadBalancer
  # Keeps the sender's address, which sources.addresses checks.
  externalTrafficPolicy: Local
  selector: {app: cadnode}
  ports:
    - {name: dicom, port: 11112, targetPort: dicom}
---
apiVersion: v1
kind: Service
metadata:
  name: cadnode
spec:
  clusterIP: None
  selector: {app: cadnode}
  ports:
    - {name: console, port: 8080, targetPort: console}
    - {name: monitoring, port: 9464, targetPort: monitoring}
