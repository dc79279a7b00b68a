# yaml-language-server: $schema=../lab.schema.json
name: kinetics-rig
poll: 5 s

containers:
  reactor: {capacity: 100 mL}
  substrate: {capacity: 250 mL, volume: 250 mL}
  catalyst: {capacity: 20 mL, volume: 20 mL}
  solvent: {capacity: 250 mL, volume: 250 mL}
  waste: {capacity: 1 L}

instruments:
  jacket:
    driver: huber
    port: socket://127.0.0.1:4001
    probe: true
    vessel: reactor
    sensor: jacket.probe
    tuning: {gain: 1} # with the default, 30 mL in a jacket swings by 0.2 K
    limits: {min_temperature: 5 degC, temperature: 90 degC}
  selector:
    driver: vici
    port: socket://127.0.0.1:4002
    positions: {substrate: 1, catalyst: 2, solvent: 3, shut: 4}
    safe: {port: shut}
  syringe:
    driver: atlas-pump
    port: socket://127.0.0.1:4003
    source: {valve: selector.port, positions: {substrate: substrate, catalyst: catalyst, solvent: solvent}}
    into: reactor
    limits: {dose: 30 mL, rate: 60 mL/min}
  drain: {driver: atlas-pump, port: "socket://127.0.0.1:4004", source: reactor, into: waste, limits: {dose: 100 mL}}
  ir: {driver: line-device, port: "socket://127.0.0.1:4005", channels: {ester: {unit: mol/L, query: "READ?"}}}

simulation:
  containers:
    substrate: {contents: {ester: 0.2 mol/L}}
    catalyst: {contents: {acid: 0.31 mol/L}}
  reactions:
    - {equation: ester + acid -> product + acid, k: 2 L/mol/min, at: 30 degC, activation: 55 kJ/mol}
  channels:
    ir.ester: {container: reactor, species: ester, noise: 0.0005}
