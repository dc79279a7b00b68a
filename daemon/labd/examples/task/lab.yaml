# yaml-language-server: $schema=../lab.schema.json
# A flask on a hotplate with a pH probe and a syringe of base, for a model to work with.
name: hood-task
poll: 1 s

containers:
  flask: {capacity: 100 mL, volume: 50 mL}
  syringe: {capacity: 10 mL, volume: 10 mL}

instruments:
  plate:
    driver: ika
    port: socket://127.0.0.1:4001
    vessel: flask
    sensor: probe.temperature
    watchdog: 20 s
    limits: {temperature: 80 degC}
  base:
    driver: new-era
    port: socket://127.0.0.1:4002
    diameter: 14.43 mm
    source: syringe
    into: flask
    limits: {dose: 1 mL, rate: 5 mL/min, per_hour: 10 mL}
  ph: {driver: atlas-sensor, port: "socket://127.0.0.1:4005"}
  probe:
    driver: modbus-sensor
    port: tcp://127.0.0.1:4003
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}

interlocks:
  too_hot: {when: probe.temperature > 60 degC, then: trip}

# Any server that speaks OpenAI's chat API and can call tools. A key comes from OPENAI_API_KEY, never from this file.
model:
  name: local
  base_url: http://127.0.0.1:8080/v1

simulation: # the model never sees this
  species:
    acetate: {pka: [4.76]}
  containers:
    flask: {contents: {acetate: 0.084 mol/L}}
    syringe: {contents: {NaOH: 1 mol/L}}
