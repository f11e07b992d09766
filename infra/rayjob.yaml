# A sweep on a Ray cluster that KubeRay makes for it and removes afterwards. It needs the
# ReadWriteMany claim of volume.yaml. Set the image and the arguments, then:
#   kubectl create secret generic scnet-mlflow --from-literal MLFLOW_TRACKING_URI=http://...
#   kubectl apply -f infra/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: scnet-sweep
spec:
  entrypoint: >-
    scnet sweep losses --address auto --config ltcc --train.device cuda
    --data.store /data/stores/ltcc --out /data/sweeps/losses
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    headGroupSpec:
      rayStartParams: { num-cpus: "0", disable-usage-stats: "true" }
      template:
        spec:
          securityContext: { runAsNonRoot: true, fsGroup: 1000 }
          containers:
            - name: head
              image: scnet:0.1.0
              # MLFLOW_TRACKING_URI, and any login. The sweep passes them on to its workers.
              envFrom: [{ secretRef: { name: scnet-mlflow } }]
              resources:
                limits: { cpu: "2", memory: 8Gi }
              volumeMounts: [{ name: data, mountPath: /data }]
          volumes: [{ name: data, persistentVolumeClaim: { claimName: scnet-data } }]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: { runAsNonRoot: true, fsGroup: 1000 }
            containers:
              - name: worker
                image: scnet:0.1.0
                resources:
                  limits: { cpu: "8", memory: 32Gi, nvidia.com/gpu: "1" }
                volumeMounts: [{ name: data, mountPath: /data }]
            volumes: [{ name: data, persistentVolumeClaim: { claimName: scnet-data } }]
