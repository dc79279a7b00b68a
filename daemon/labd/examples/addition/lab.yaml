# A flask on a hotplate, with one syringe for an exothermic feed and one for the quench.
name: hood-addition
poll: 1 s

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

simulation:
  containers:
    flask: {contents: {substrate: 1 mol/L}, density: 0.87 g/mL, specific_heat: 1.7 J/g/K}
    reagent: {contents: {reagent: 5 mol/L}, density: 0.95 g/mL, specific_heat: 1.7 J/g/K}
    quench_stock: {contents: {quench: 2 mol/L}}
  reactions:
    - equation: substrate + reagent -> intermediate
      k: 0.06 L/mol/s
      at: 45 degC
      activation: 60 kJ/mol
      enthalpy: -135 kJ/mol
    - {equation: intermediate -> product, k: 2e-4 1/s, at: 60 degC, activation: 90 kJ/mol, enthalpy: -10 kJ/mol}
    - {equation: reagent + quench -> salt, k: 1 L/mol/s, enthalpy: -120 kJ/mol}
  operator:
    - {kind: ask, after: 1 min}
