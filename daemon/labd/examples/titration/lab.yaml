# yaml-language-server: $schema=../lab.schema.json
# A syringe pump as the burette, a pH probe and a balance. A person fills and empties the beaker.
name: hood-titration
poll: 1 s

containers:
  beaker: {capacity: 100 mL, volume: 0 mL}
  naoh: {capacity: 60 mL, volume: 60 mL}
  water: {capacity: 1 L, volume: 1 L}
  waste: {capacity: 1 L, volume: 0 mL}

instruments:
  plate:
    driver: ika
    port: socket://127.0.0.1:4001
    vessel: beaker
    sensor: probe.temperature
    watchdog: 20 s
    limits: {temperature: 30 degC}
    safe: {stir: keep}
  burette:
    driver: new-era
    port: socket://127.0.0.1:4002
    address: 0
    diameter: 26.59 mm
    source: naoh
    into: beaker
    limits: {dose: 7 mL, rate: 10 mL/min, per_hour: 60 mL}
  fill: {driver: manual, source: water, into: beaker, limits: {dose: 50 mL}}
  tip_out: {driver: manual, source: beaker, into: waste, limits: {dose: 100 mL}}
  balance: {driver: mettler, port: "socket://127.0.0.1:4006"}
  ph: {driver: atlas-sensor, port: "socket://127.0.0.1:4005"}
  probe:
    driver: modbus-sensor
    port: tcp://127.0.0.1:4003
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}

simulation:
  species:
    KHP: {pka: [2.95, 5.41], charge: 1, molar_mass: 204.22 g/mol}
    carbonate: {pka: [6.35, 10.33]}
  containers:
    naoh: {contents: {NaOH: 0.1 mol/L}}
    water: {contents: {carbonate: 0.1 mmol/L}} # from the air; this is what the blank finds
  channels:
    balance.mass: {quantity: sample}
  operator:
    - kind: ask
      match: next sample
      after: 2 min
      weigh: {species: KHP, mass: 200 mg, spread: 5 %, purity: 99.5 %, into: beaker}
    - {after: 30 s}
