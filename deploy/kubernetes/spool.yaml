# Every node mounts it. The storage must honour fsync and file locks, as NFS 4 and CephFS do.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: cadnode-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 500Gi}
