# yaml-language-server: $schema=../lab.schema.json
# One flask on a hotplate, with pumps to charge it, add catalyst and drain it, a thermocouple and an in-line analyser.
name: demo
poll: 5 s

containers:
  flask: {capacity: 100 mL, volume: 0 mL}
  substrate_stock: {capacity: 1 L, volume: 700 mL}
  catalyst_stock: {capacity: 60 mL, volume: 50 mL}
  waste: {capacity: 1 L, volume: 0 mL}

instruments:
  plate:
    driver: ika
    port: socket://127.0.0.1:4001
    vessel: flask
    sensor: probe.temperature
    watchdog: 30 s
    limits: {temperature: 290 degC} # of the plate, which has to be hotter than the flask
  catalyst:
    driver: new-era
    port: socket://127.0.0.1:4002
    diameter: 26.59 mm
    watchdog: 30 s
    source: catalyst_stock
    into: flask
    limits: {dose: 2.5 mL, rate: 10 mL/min, per_hour: 10 mL}
  charge:
    driver: atlas-pump
    port: socket://127.0.0.1:4011
    source: substrate_stock
    into: flask
    limits: {dose: 30 mL, rate: 40 mL/min, per_hour: 150 mL}
  drain:
    driver: atlas-pump
    port: socket://127.0.0.1:4012
    source: flask
    into: waste
    limits: {dose: 50 mL, rate: 40 mL/min, per_hour: 250 mL}
  probe:
    driver: modbus-sensor
    port: tcp://127.0.0.1:4003
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
  analyser:
    driver: modbus-sensor
    port: tcp://127.0.0.1:4004
    address: 1
    channels:
      yield: {register: 0, type: float32, unit: "%"}

interlocks:
  too_hot: {when: probe.temperature > 225 degC, then: trip}

# Only the simulated world reads this. No decider ever sees it.
simulation:
  containers:
    substrate_stock: {contents: {substrate: 0.2 mol/L, standard: 0.2 mol/L}, density: 1.03 g/mL, specific_heat: 2 J/g/K}
    catalyst_stock: {contents: {catalyst: 0.06 mol/L}, density: 1.03 g/mL, specific_heat: 2 J/g/K}
  reactions:
    - equation: substrate + catalyst -> product + catalyst
      k: 1.55 L/mol/s
      at: 150 degC
      activation: 65 kJ/mol
      enthalpy: -40 kJ/mol
    - equation: substrate + 3 catalyst -> byproduct + 3 catalyst # too much catalyst forms clusters
      k: 33000 L^3/mol^3/s
      at: 150 degC
      activation: 75 kJ/mol
      enthalpy: -40 kJ/mol
    - equation: product -> tar
      k: 3.4e-5 1/s
      at: 150 degC
      activation: 150 kJ/mol
  channels:
    analyser.yield: {container: flask, species: product, per: standard, noise: 0.5}
