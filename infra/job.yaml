# Two nodes of eight GPUs. It needs the ReadWriteMany claim of volume.yaml. Set the image and the
# arguments, then:
#   kubectl create secret generic scnet-mlflow --from-literal MLFLOW_TRACKING_URI=http://...
#   kubectl apply -f infra/job.yaml
# Pods that fail or are evicted start again, and the run resumes from its last checkpoint.
apiVersion: v1
kind: Service
metadata:
  name: scnet
spec:
  clusterIP: None # gives each pod a name: scnet-0.scnet, scnet-1.scnet
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: scnet
---
apiVersion: batch/v1
kind: Job
metadata:
  name: scnet
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 12
  template:
    spec:
      subdomain: scnet
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
      containers:
        - name: train
          image: scnet:0.1.0
          command: [/opt/scnet/launchers/torchrun.sh]
          args:
            - train
            - --config=deepchange-cluster
            - --data.store=/data/stores/deepchange
            - --out=/data/runs/deepchange
          envFrom:
            - secretRef: { name: scnet-mlflow } # MLFLOW_TRACKING_URI, and any login
          env:
            - { name: NODES, value: "2" }
            - { name: MASTER_ADDR, value: scnet-0.scnet }
            - name: NODE_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            requests: { cpu: "48", memory: 128Gi }
            limits: { nvidia.com/gpu: "8" }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: shm, mountPath: /dev/shm }
      volumes:
        - name: data
          persistentVolumeClaim: { claimName: scnet-data }
        - name: shm
          emptyDir: { medium: Memory }
