# yaml-language-server: $schema=experiment.schema.json
# A recipe: the file decides everything.
name: warm-and-add
procedure:
  - stir: {stirrer: plate, speed: 300 rpm}
  - heat: {heater: plate, to: 45 degC, control: probe.temperature}
  - wait: {until: abs(probe.temperature - 45 degC) < 1 K, for: 1 min, timeout: 1 h}
  - dose: {pump: feed, volume: 2 mL, rate: 4 mL/min}
  - wait: {duration: 5 min}
  - measure: {channel: probe.temperature, duration: 30 s, name: final_temperature}
  - heat_off: {heater: plate}
