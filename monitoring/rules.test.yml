# Each rule fires when it should, and is silent when it should be.
rule_files: [rules.yml]
tests:
  - name: LabdDown
    interval: 1m
    input_series:
      - {series: 'up{instance="hood", job="labd"}', values: 1x4 0x9}
    alert_rule_test:
      - {alertname: LabdDown, eval_time: 6m}
      - alertname: LabdDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: hood, job: labd}
            exp_annotations: {summary: "labd does not answer. Nothing but the instruments' own watchdogs is watching the bench."}

  - name: LabdTripped
    interval: 1m
    input_series:
      - {series: 'labd_tripped{instance="hood"}', values: 0x4 1x4}
    alert_rule_test:
      - {alertname: LabdTripped, eval_time: 4m}
      - alertname: LabdTripped
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: hood}
            exp_annotations: {summary: "The bench is tripped. `labd status` says why."}

  - name: LabdNotConfirmedSafe
    interval: 1m
    input_series:
      - {series: 'labd_instrument_unconfirmed{instance="hood", instrument="plate"}', values: 0 1 0 1 1 1}
    alert_rule_test:
      - {alertname: LabdNotConfirmedSafe, eval_time: 1m}
      - alertname: LabdNotConfirmedSafe
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: hood, instrument: plate}
            exp_annotations: {summary: "plate has not confirmed that it is safe. Switch it off by hand."}

  - name: LabdSupervisorLate
    interval: 1m
    input_series:
      - {series: 'labd_supervisor_lag_seconds{instance="hood"}', values: 0.01 9 0.01 9 9 9}
    alert_rule_test:
      - {alertname: LabdSupervisorLate, eval_time: 1m}
      - alertname: LabdSupervisorLate
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: hood}
            exp_annotations: {summary: "The supervisor is late, so interlocks are too. Look at the load on the PC."}

  - name: LabdStoreNotWritable
    interval: 1m
    input_series:
      - {series: 'labd_store_writable{instance="hood"}', values: 1 1 0 0 0}
    alert_rule_test:
      - {alertname: LabdStoreNotWritable, eval_time: 2m}
      - alertname: LabdStoreNotWritable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: hood}
            exp_annotations: {summary: "The record cannot be written, so nothing new starts."}

  - name: LabdUncertainDose
    interval: 1m
    input_series:
      - {series: 'labd_uncertain_doses{instance="hood", instrument="feed"}', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: LabdUncertainDose, eval_time: 1m}
      - alertname: LabdUncertainDose
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hood, instrument: feed}
            exp_annotations: {summary: "A dose from feed is uncertain. Settle it with `labd clear`."}

  - name: LabdRunHeld
    interval: 1m
    input_series:
      - {series: 'labd_runs{instance="hood", status="held"}', values: 1x20}
      - {series: 'labd_runs{instance="hood", status="paused"}', values: 1x20}
    alert_rule_test:
      - {alertname: LabdRunHeld, eval_time: 14m}
      - alertname: LabdRunHeld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hood, status: held}
            exp_annotations: {summary: "A run has been held for 15 minutes."}

  - name: LabdQuestionWaiting
    interval: 1m
    input_series:
      - {series: 'labd_open_questions{instance="hood", kind="ask"}', values: 1x20}
      - {series: 'labd_open_questions{instance="hood", kind="result"}', values: 1x20}
    alert_rule_test:
      - {alertname: LabdQuestionWaiting, eval_time: 14m}
      - alertname: LabdQuestionWaiting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hood, kind: ask}
            exp_annotations: {summary: "A question has waited for 15 minutes."}

  - name: LabdRunFailed
    interval: 1m
    input_series:
      - {series: 'labd_ended_runs_total{instance="hood", status="failed"}', values: 0x4 1x30}
    alert_rule_test:
      - {alertname: LabdRunFailed, eval_time: 25m}
      - alertname: LabdRunFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hood, status: failed}
            exp_annotations: {summary: "A run has failed. `labd show` says why."}

  - name: LabdInstrumentDown
    interval: 1m
    input_series:
      - {series: 'labd_instrument_up{instance="hood", instrument="plate"}', values: 0x20}
      - {series: 'labd_runs{instance="hood", status="acting"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: LabdInstrumentDown, eval_time: 9m}
      - alertname: LabdInstrumentDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hood, instrument: plate}
            exp_annotations: {summary: "plate does not answer during a run."}

  - name: LabdReadingBad
    interval: 1m
    input_series:
      - {series: 'labd_reading_valid{instance="hood", instrument="probe", channel="probe.temperature"}', values: 0x20}
      - {series: 'labd_instrument_up{instance="hood", instrument="probe"}', values: 0x9 1x10}
    alert_rule_test:
      - {alertname: LabdReadingBad, eval_time: 9m}
      - alertname: LabdReadingBad
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hood, instrument: probe, channel: probe.temperature}
            exp_annotations: {summary: "probe.temperature has no valid reading, though its instrument answers."}

  - name: LabdModelFailing
    interval: 1m
    input_series:
      - {series: 'labd_fallbacks_total{instance="hood"}', values: 0x4 1x50}
    alert_rule_test:
      - {alertname: LabdModelFailing, eval_time: 40m}
      - alertname: LabdModelFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hood}
            exp_annotations: {summary: "The model has failed to decide a step."}

  - name: LabdDiskLow
    interval: 1m
    input_series:
      - {series: 'labd_disk_low{instance="hood"}', values: 0 1x9}
    alert_rule_test:
      - {alertname: LabdDiskLow, eval_time: 4m}
      - alertname: LabdDiskLow
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hood}
            exp_annotations: {summary: "The disk is nearly full. `labd prune` makes room."}

  - name: LabdAlertsFailing
    interval: 1m
    input_series:
      - {series: 'labd_alerts_total{instance="hood", outcome="failed"}', values: 0x4 1x9}
    alert_rule_test:
      - {alertname: LabdAlertsFailing, eval_time: 4m}
      - alertname: LabdAlertsFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hood, outcome: failed}
            exp_annotations: {summary: "labd could not reach a contact. Try `labd test-alert`."}

  - name: a simulated bench pages nobody
    interval: 1m
    input_series:
      - {series: 'labd_info{instance="hood", simulated="true"}', values: 1x9}
      - {series: 'labd_tripped{instance="hood"}', values: 1x9}
      - {series: 'labd_instrument_up{instance="hood", instrument="plate"}', values: 0x9}
      - {series: 'labd_runs{instance="hood", status="acting"}', values: 1x9}
    alert_rule_test:
      - {alertname: LabdTripped, eval_time: 5m}
      - {alertname: LabdInstrumentDown, eval_time: 5m}
