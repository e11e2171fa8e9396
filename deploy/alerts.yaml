# Prometheus alert rules. They need a scrape job named `hubrun`, with an admin's token: see docs/observability.md.
groups:
  - name: hubrun
    rules:
      - alert: HubrunDown
        expr: up{job="hubrun"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      # A denied or invalid call is the caller's mistake, and a held one is waiting.
      - alert: HubrunToolFailing
        expr: |
          sum by (tool) (rate(hubrun_tool_calls_total{outcome=~"error|timeout|unknown"}[10m]))
            / sum by (tool) (rate(hubrun_tool_calls_total[10m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over a fifth of the calls of {{ $labels.tool }} fail."
      - alert: HubrunModelFailing
        expr: |
          sum by (model) (rate(hubrun_model_requests_total{outcome!="ok"}[10m]))
            / sum by (model) (rate(hubrun_model_requests_total[10m])) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over half of the requests to {{ $labels.model }} fail."
      - alert: HubrunConnectorDown
        expr: hubrun_connector_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The connector {{ $labels.connector }} is down."
      # A series begins at 1 with its first failure, which `increase` does not see.
      - alert: HubrunRunFailed
        expr: |
          sum by (flow) (
            increase(hubrun_flow_runs_total{outcome="failed"}[15m]) > 0
              or (hubrun_flow_runs_total{outcome="failed"} unless hubrun_flow_runs_total offset 15m)
          )
        labels: { severity: warning }
        annotations:
          summary: "A run of {{ $labels.flow }} has failed."
      - alert: HubrunRunStalled
        expr: max by (flow) (hubrun_runs_waiting{reason="stalled"}) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "A run of {{ $labels.flow }} cannot go on, for example because the key is wrong."
      - alert: HubrunApprovalWaiting
        expr: max(hubrun_oldest_pending_approval_age_seconds) > 4 * 3600
        labels: { severity: warning }
        annotations:
          summary: "A request has waited for approval for over four hours."
