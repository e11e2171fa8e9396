# A node's drain evicts one replica at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hubrun
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: hubrun }
