# Two replicas on PostgreSQL. docs/replicas.md says what to set.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
labels:
  - pairs: { app.kubernetes.io/name: hubrun }
    includeSelectors: true
images:
  - { name: hub, newName: registry.example/hub, newTag: "1" }
configMapGenerator:
  - name: hubrun
    literals: [HUB_URL=https://hub.example, HUBRUN_LOG_FORMAT=json]
