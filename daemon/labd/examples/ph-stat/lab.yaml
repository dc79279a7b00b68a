# yaml-language-server: $schema=../lab.schema.json
# A warmed flask with a pH probe, syringes of base and acid, and an enzyme that is added by hand.
name: hood-ph-stat
poll: 5 s

containers:
  flask: {capacity: 200 mL, volume: 100 mL}
  naoh: {capacity: 60 mL, volume: 58 mL}
  acid_stock: {capacity: 10 mL, volume: 10 mL}
  enzyme: {capacity: 5 mL, volume: 2 mL}

instruments:
  plate:
    driver: ika
    port: socket://127.0.0.1:4001
    vessel: flask
    sensor: probe.temperature
    watchdog: 30 s
    limits: {temperature: 80 degC}
    safe: {stir: keep}
  base:
    driver: new-era
    port: socket://127.0.0.1:4002
    address: 0
    diameter: 26.59 mm
    watchdog: 30 s
    source: naoh
    into: flask
    limits: {dose: 0.2 mL, rate: 5 mL/min, per_hour: 15 mL}
  acid:
    driver: new-era
    port: socket://127.0.0.1:4002
    address: 1
    diameter: 14.43 mm
    watchdog: 30 s
    source: acid_stock
    into: flask
    limits: {dose: 0.2 mL, rate: 5 mL/min, per_hour: 2 mL}
  pipette: {driver: manual, source: enzyme, into: flask, limits: {dose: 2 mL}}
  ph: {driver: atlas-sensor, port: "socket://127.0.0.1:4005"}
  probe:
    driver: modbus-sensor
    port: tcp://127.0.0.1:4003
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}

simulation:
  species:
    phosphate: {pka: [2.15, 7.2, 12.35]}
    acetate: {pka: [4.76]}
  containers:
    flask: {contents: {ester: 0.5 mol/L, phosphate: 50 mmol/L, NaOH: 75 mmol/L}}
    naoh: {contents: {NaOH: 1 mol/L}}
    acid_stock: {contents: {HCl: 1 mol/L}}
    enzyme: {contents: {lipase: 0.05 mmol/L}}
  reactions:
    - equation: ester + lipase -> acetate + alcohol + lipase
      km: {ester: 0.1 mol/L}
      k: 7 1/s
      at: 37 degC
      activation: 40 kJ/mol
    - {equation: ester -> acetate + alcohol, k: 1e-7 1/s, at: 37 degC, activation: 60 kJ/mol} # the blank
    - {equation: lipase -> denatured, k: 1e-6 1/s, at: 37 degC, activation: 300 kJ/mol}
  operator:
    - {kind: ask, match: pH 7 buffer, after: 5 min, values: {buffer: 7.02}}
    - {after: 1 min}
