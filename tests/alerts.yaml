# For `promtool test rules`.
rule_files: [../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'hubrun_tool_calls_total{tool="refund", outcome="timeout"}', values: 0+1x40 }
      - { series: 'hubrun_tool_calls_total{tool="refund", outcome="ok"}', values: 0+1x40 }
      - { series: 'hubrun_tool_calls_total{tool="stock", outcome="denied"}', values: 0+9x40 }
      - { series: 'hubrun_flow_runs_total{flow="reorder", outcome="failed"}', values: _x20 1x20 }
    alert_rule_test:
      - alertname: HubrunToolFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { tool: refund, severity: warning }
            exp_annotations: { summary: Over a fifth of the calls of refund fail. }
      - alertname: HubrunRunFailed
        eval_time: 22m
        exp_alerts:
          - exp_labels: { flow: reorder, severity: warning }
            exp_annotations: { summary: A run of reorder has failed. }
      - { alertname: HubrunRunFailed, eval_time: 39m }
