# yaml-language-server: $schema=experiment.schema.json
# A campaign: the optimizer, or the lab's model, chooses each trial's parameters.
name: find-the-setting
objective: Find the plate's setpoint that brings the flask to 50 °C in a quarter of an hour.
parameters:
  setpoint: {min: 40 degC, max: 90 degC}
procedure:
  - stir: {stirrer: plate, speed: 300 rpm}
  - heat: {heater: plate, to: $setpoint}
  - wait: {duration: 15 min}
  - measure: {channel: probe.temperature, duration: 20 s, name: reached}
cleanup: # after every trial, also a failed one
  - heat_off: {heater: plate}
  - wait: {until: probe.temperature < 35 degC, timeout: 3 h}
results:
  miss: {is: abs($reached - 50 degC), unit: K}
goal: {minimize: miss, target: 1 K}
budget: {steps: 10}
