# yaml-language-server: $schema=../lab.schema.json
# A flask on a hotplate, with one syringe for an exothermic feed and one for the quench.
name: hood-addition
poll: 2 s

containers:
  flask: {capacity: 200 mL, volume: 100 mL}
  reagent: {capacity: 30 mL, volume: 22 mL}
  quench_stock: {capacity: 30 mL, volume: 25 mL}

instruments:
  plate:
    driver: ika
    port: socket://127.0.0.1:4001
    vessel: flask
    sensor: probe.temperature
    watchdog: 20 s
    limits: {temperature: 120 degC}
    safe: {stir: keep}
  feed:
    driver: new-era
    port: socket://127.0.0.1:4002
    address: 0
    diameter: 21.59 mm
    source: reagent
    into: flask
    limits: {dose: 20 mL, rate: 1 mL/min, per_hour: 21 mL}
  quench:
    driver: new-era
    port: socket://127.0.0.1:4002
    address: 1
    diameter: 21.59 mm
    source: quench_stock
    into: flask
    limits: {dose: 20 mL, rate: 2 mL/min, per_hour: 20 mL}
  probe:
    driver: modbus-sensor
    port: tcp://127.0.0.1:4003
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}

interlocks:
  too_hot: {when: probe.temperature > 100 degC, then: trip}

simulation: # an oxidation in water, which gives off more heat than the flask can lose at the full rate of feed
  containers:
    flask: {contents: {sulfide: 1 mol/L}}
    reagent: {contents: {peroxide: 5 mol/L}}
    quench_stock: {contents: {sulfite: 1 mol/L}}
  reactions:
    - equation: sulfide + peroxide -> adduct
      k: 0.06 L/mol/s
      at: 45 degC
      activation: 60 kJ/mol
      enthalpy: -260 kJ/mol
    - {equation: adduct -> product, k: 2e-4 1/s, at: 60 degC, activation: 90 kJ/mol, enthalpy: -10 kJ/mol}
    - {equation: peroxide + sulfite -> sulfate, k: 1 L/mol/s, enthalpy: -360 kJ/mol}
  operator:
    - {kind: ask, after: 1 min}
