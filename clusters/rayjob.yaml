# A job for KubeRay; see docs/reference/clusters.md. Set the image, the paths and the sizes, then `kubectl apply -f` it.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: curate
spec:
  entrypoint: >-
    curate run s3://my-bucket/crawl --target s3://my-bucket/evals
    --set store.url=s3://my-bucket/store
  backoffLimit: 2  # A new cluster goes on from the finished shards.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # Its cores are the driver's.
      template:
        spec:
          containers:
            - &container
              name: ray
              image: curation-platform:cpu
              env:
                - {name: CURATE_ENGINE, value: ray}
              envFrom:
                - secretRef: {name: curate-s3}
              resources:
                limits: {cpu: "8", memory: 32Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - *container
