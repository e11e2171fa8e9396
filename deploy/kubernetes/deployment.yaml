apiVersion: apps/v1
kind: Deployment
metadata:
  name: hubrun
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    spec:
      # 5 s of `preStop`, up to 12 s for the calls and steps in progress, and a margin.
      terminationGracePeriodSeconds: 30
      # The pod's own first process then reaps what a tool's program leaves behind.
      shareProcessNamespace: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: hubrun
          image: hub
          args: [hubrun, serve, --host, 0.0.0.0, --port, "7878", --url, $(HUB_URL), --allow-host, hubrun]
          envFrom:
            - configMapRef: { name: hubrun }
            - secretRef: { name: hubrun }
          ports:
            - { name: http, containerPort: 7878 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # SIGTERM closes the port, so it must wait until the Service has stopped sending requests here.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /hub/.hubrun }
            - { name: workspace, mountPath: /hub/workspace }
            - { name: home, mountPath: /home/hubrun }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: state, emptyDir: {} }
        - { name: workspace, emptyDir: {} }
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
