# yaml-language-server: $schema=lab.schema.json
# A small bench to start from: a flask on a hotplate, a syringe pump and a thermocouple.
# `--simulate` runs it as it is. For your own, put in your ports (`labd ports`) and try `labd check --connect`.
name: my-bench
poll: 2 s

containers:
  flask: {capacity: 250 mL, volume: 80 mL} # what each holds at the first start; after that, `labd refill` corrects it
  syringe: {capacity: 20 mL, volume: 20 mL}

instruments:
  plate:
    driver: ika
    port: /dev/ttyACM0
    vessel: flask
    sensor: probe.temperature # shows whether heating has its effect
    watchdog: 30 s # if labd falls silent for this long, the plate switches itself off
    limits: {temperature: 120 degC}
  feed:
    driver: new-era
    port: /dev/ttyUSB0
    diameter: 19.05 mm # inside the syringe
    source: syringe
    into: flask
    limits: {dose: 5 mL, rate: 10 mL/min, per_hour: 15 mL}
  probe:
    driver: modbus-sensor
    port: /dev/ttyUSB1
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}

interlocks:
  too_hot: {when: probe.temperature > 90 degC, then: trip}

# With a model, campaigns are decided by it and tasks can run. Its key comes from OPENAI_API_KEY.
# model: {name: local, base_url: "http://127.0.0.1:8080/v1"}
