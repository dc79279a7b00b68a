# yaml-language-server: $schema=../experiment.schema.json
name: demo
objective: Find a temperature and a catalyst loading that give a yield of 85 % or more after 15 minutes.

parameters:
  temperature: {min: 50 degC, max: 200 degC}
  catalyst: {min: 0.1 %, max: 2 %}

procedure:
  - dose: {pump: charge, volume: 30 mL, rate: 40 mL/min} # 6 mmol of substrate
  - stir: {stirrer: plate, speed: 400 rpm}
  - heat: {heater: plate, to: $temperature, control: probe.temperature}
  - wait: {until: abs(probe.temperature - $temperature) < 2 K, for: 1 min, timeout: 90 min}
  - dose: {pump: catalyst, volume: $catalyst * 6 mmol / (0.06 mol/L), rate: 10 mL/min}
  - wait: {duration: 15 min}
  - measure: {channel: analyser.yield, duration: 30 s, name: yield}

cleanup: # after every trial, also a failed one
  - heat_off: {heater: plate}
  - wait: {until: probe.temperature < 55 degC, timeout: 2 h}
  - dose: {pump: drain, volume: all, extra: 5 mL, rate: 40 mL/min}

goal: {maximize: yield, target: 85 %}
budget: {steps: 20}
