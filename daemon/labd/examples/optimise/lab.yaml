# yaml-language-server: $schema=../lab.schema.json
# One flask that is charged, sampled, drained and rinsed by pumps. The waste bottle stands on a balance.
name: hood-campaign
poll: 5 s

containers:
  flask: {capacity: 100 mL, volume: 0 mL}
  substrate_stock: {capacity: 1 L, volume: 700 mL}
  catalyst_stock: {capacity: 140 mL, volume: 120 mL}
  solvent_stock: {capacity: 2.5 L, volume: 2 L}
  waste: {capacity: 2.5 L, volume: 0 mL}
  vials: {capacity: 60 mL, volume: 0 mL}

instruments:
  plate:
    driver: ika
    port: socket://127.0.0.1:4001
    vessel: flask
    sensor: probe.temperature
    watchdog: 30 s
    limits: {temperature: 140 degC}
    safe: {stir: keep}
  catalyst:
    driver: new-era
    port: socket://127.0.0.1:4002
    address: 0
    diameter: 38.4 mm
    watchdog: 30 s
    source: catalyst_stock
    into: flask
    limits: {dose: 6 mL, rate: 10 mL/min, per_hour: 12 mL}
  substrate: {driver: atlas-pump, port: "socket://127.0.0.1:4011", source: substrate_stock, into: flask, limits: {dose: 30 mL, rate: 40 mL/min, per_hour: 60 mL}}
  solvent: {driver: atlas-pump, port: "socket://127.0.0.1:4012", source: solvent_stock, into: flask, limits: {dose: 40 mL, rate: 40 mL/min, per_hour: 200 mL}}
  drain: {driver: atlas-pump, port: "socket://127.0.0.1:4013", source: flask, into: waste, limits: {dose: 60 mL, rate: 40 mL/min, per_hour: 350 mL}}
  sampler: {driver: atlas-pump, port: "socket://127.0.0.1:4014", source: flask, into: vials, limits: {dose: 2 mL, rate: 10 mL/min, per_hour: 4 mL}}
  balance: {driver: mettler, port: "socket://127.0.0.1:4006"}
  probe:
    driver: modbus-sensor
    port: tcp://127.0.0.1:4003
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}

inbox: results # the HPLC's exports go into this folder: columns `sample`, `product`, `standard` and `byproduct`

interlocks:
  too_hot: {when: probe.temperature > 95 degC, then: trip}

simulation:
  containers:
    substrate_stock:
      contents: {substrate: 0.2 mol/L, standard: 0.166 mol/L}
      density: 0.87 g/mL
      specific_heat: 1.7 J/g/K
    catalyst_stock: {contents: {catalyst: 0.05 mol/L}, density: 0.87 g/mL, specific_heat: 1.7 J/g/K}
    solvent_stock: {density: 0.87 g/mL, specific_heat: 1.7 J/g/K}
  reactions:
    - equation: substrate + catalyst -> product + catalyst
      k: 0.11 L/mol/s
      at: 65 degC
      activation: 60 kJ/mol
      enthalpy: -40 kJ/mol
    - {equation: product + catalyst -> byproduct + catalyst, k: 1.3e-3 L/mol/s, at: 65 degC, activation: 110 kJ/mol}
  operator:
    - kind: result # HPLC areas, which come back in any order
      after: 3 h
      spread: 90 %
      vial: vials
      values:
        product: {species: product, factor: 10000, noise: 5}
        standard: {species: standard, factor: 10000, noise: 5}
        byproduct: {species: byproduct, factor: 10000, noise: 0.5}
    - {kind: approval, after: 20 min}
    - {after: 1 min}
