# Alert rules for Prometheus. `promtool test rules rules.test.yml` checks them.
# Only LabdDown fires for a simulated bench: what does not answer cannot say what it is.
groups:
  - name: labd
    rules:
      - alert: LabdDown
        expr: up{job="labd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "labd does not answer. Nothing but the instruments' own watchdogs is watching the bench."

      - alert: LabdTripped
        expr: >-
          labd_tripped == 1
          unless on (instance) labd_info{simulated="true"}
        labels: {severity: critical}
        annotations:
          summary: "The bench is tripped. `labd status` says why."

      - alert: LabdNotConfirmedSafe
        expr: >-
          labd_instrument_unconfirmed == 1
          unless on (instance) labd_info{simulated="true"}
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instrument }} has not confirmed that it is safe. Switch it off by hand."

      - alert: LabdSupervisorLate
        expr: >-
          labd_supervisor_lag_seconds > 5
          unless on (instance) labd_info{simulated="true"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The supervisor is late, so interlocks are too. Look at the load on the PC."

      - alert: LabdStoreNotWritable
        expr: >-
          labd_store_writable == 0
          unless on (instance) labd_info{simulated="true"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The record cannot be written, so nothing new starts."

      - alert: LabdUncertainDose
        expr: >-
          labd_uncertain_doses > 0
          unless on (instance) labd_info{simulated="true"}
        labels: {severity: warning}
        annotations:
          summary: "A dose from {{ $labels.instrument }} is uncertain. Settle it with `labd clear`."

      - alert: LabdRunHeld
        expr: >-
          labd_runs{status="held"} > 0
          unless on (instance) labd_info{simulated="true"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A run has been held for 15 minutes."

      - alert: LabdQuestionWaiting
        expr: >-
          labd_open_questions{kind!="result"} > 0
          unless on (instance) labd_info{simulated="true"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A question has waited for 15 minutes."

      - alert: LabdRunFailed
        expr: >-
          increase(labd_ended_runs_total{status="failed"}[15m]) > 0
          unless on (instance) labd_info{simulated="true"}
        labels: {severity: warning}
        annotations:
          summary: "A run has failed. `labd show` says why."

      - alert: LabdInstrumentDown
        expr: >-
          labd_instrument_up == 0 and on (instance) labd_runs{status!="queued"} > 0
          unless on (instance) labd_info{simulated="true"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instrument }} does not answer during a run."

      - alert: LabdReadingBad
        expr: >-
          labd_reading_valid == 0 and on (instance, instrument) labd_instrument_up == 1
          unless on (instance) labd_info{simulated="true"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.channel }} has no valid reading, though its instrument answers."

      - alert: LabdModelFailing
        expr: >-
          increase(labd_fallbacks_total[30m]) > 0
          unless on (instance) labd_info{simulated="true"}
        labels: {severity: warning}
        annotations:
          summary: "The model has failed to decide a step."

      - alert: LabdDiskLow
        expr: >-
          labd_disk_low == 1
          unless on (instance) labd_info{simulated="true"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk is nearly full. `labd prune` makes room."

      - alert: LabdAlertsFailing
        expr: >-
          increase(labd_alerts_total{outcome="failed"}[1h]) > 0
          unless on (instance) labd_info{simulated="true"}
        labels: {severity: warning}
        annotations:
          summary: "labd could not reach a contact. Try `labd test-alert`."
