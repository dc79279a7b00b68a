# yaml-language-server: $schema=experiment.schema.json
# A first run on real instruments, with water in the flask and in the syringe. It takes a quarter of a minute.
name: water
procedure:
  - stir: {stirrer: plate, speed: 200 rpm}
  - heat: {heater: plate, to: 35 degC}
  - dose: {pump: feed, volume: 0.5 mL, rate: 10 mL/min}
  - measure: {channel: probe.temperature, duration: 6 s, name: warmth}
