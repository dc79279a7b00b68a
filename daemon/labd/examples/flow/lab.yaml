# yaml-language-server: $schema=../lab.schema.json
# Three syringes feed a 2 mL coil in a heated bath. What comes out is collected on a balance.
name: hood-flow
poll: 2 s

containers:
  bath: {capacity: 500 mL, volume: 400 mL}
  stock_a: {capacity: 140 mL, volume: 140 mL}
  stock_b: {capacity: 140 mL, volume: 140 mL}
  solvent: {capacity: 60 mL, volume: 60 mL}
  outlet: {capacity: 500 mL, volume: 0 mL} # the coil is always full, so as much comes out as goes in

instruments:
  plate:
    driver: ika
    port: socket://127.0.0.1:4001
    vessel: bath
    sensor: probe.temperature
    watchdog: 20 s
    limits: {temperature: 140 degC}
    safe: {stir: keep}
  a:
    driver: new-era
    port: socket://127.0.0.1:4002
    address: 0
    diameter: 38.4 mm
    source: stock_a
    into: outlet
    limits: {dose: 10 mL, rate: 1 mL/min, per_hour: 35 mL}
  b:
    driver: new-era
    port: socket://127.0.0.1:4002
    address: 1
    diameter: 38.4 mm
    source: stock_b
    into: outlet
    limits: {dose: 10 mL, rate: 1 mL/min, per_hour: 40 mL}
  flush:
    driver: new-era
    port: socket://127.0.0.1:4002
    address: 2
    diameter: 26.59 mm
    source: solvent
    into: outlet
    limits: {dose: 10 mL, rate: 1 mL/min, per_hour: 20 mL}
  balance: {driver: mettler, port: "socket://127.0.0.1:4006"}
  probe:
    driver: modbus-sensor
    port: tcp://127.0.0.1:4003
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}

inbox: results # a CSV or xlsx file saved in this folder, with columns `sample` and `yield`, supplies the results

interlocks:
  too_hot: {when: probe.temperature > 95 degC, then: trip}

simulation:
  containers:
    bath: {density: 0.96 g/mL, specific_heat: 1.5 J/g/K} # silicone oil
    stock_a: {contents: {halide: 0.4 mol/L, standard: 0.4 mol/L}, density: 0.87 g/mL, specific_heat: 1.7 J/g/K}
    stock_b: {contents: {amine: 0.4 mol/L}, density: 0.87 g/mL, specific_heat: 1.7 J/g/K}
    solvent: {density: 0.87 g/mL, specific_heat: 1.7 J/g/K}
    outlet: {coil: {volume: 2 mL, bath: bath}, density: 0.87 g/mL, specific_heat: 1.7 J/g/K}
  reactions:
    - {equation: halide + amine -> product, k: 0.05 L/mol/s, at: 60 degC, activation: 45 kJ/mol}
    - {equation: product + amine -> byproduct, k: 0.002 L/mol/s, at: 60 degC, activation: 70 kJ/mol}
  operator:
    - {kind: ask, match: next vial, after: 10 s, vial: outlet}
    - kind: result
      after: 2 h
      spread: 90 %
      vial: outlet
      values: {yield: {species: product, per: standard, factor: 100, noise: 0.5}}
    - {after: 1 min}
