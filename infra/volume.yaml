# The volume of job.yaml and rayjob.yaml. Pods on several nodes mount it at once, so name a storage
# class that offers ReadWriteMany, such as NFS, CephFS or EFS. Then:
#   kubectl apply -f infra/volume.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: scnet-data
spec:
  accessModes: [ReadWriteMany]
  storageClassName: nfs
  resources:
    requests: { storage: 200Gi }
