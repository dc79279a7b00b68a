poll: 10 s
containers:
  reactor: {capacity: 100 mL}
  substrate: {capacity: 250 mL, volume: 250 mL}
  catalyst: {capacity: 20 mL, volume: 20 mL}
  waste: {capacity: 1 L}
instruments:
  jacket:
    driver: huber
    port: COM1
    probe: true
    vessel: reactor
    sensor: jacket.probe
    tuning: {gain: 1}
    limits: {min_temperature: 5 degC, temperature: 90 degC}
  fill: {driver: atlas-pump, port: COM2, source: substrate, into: reactor, limits: {dose: 30 mL}}
  add: {driver: atlas-pump, port: COM3, source: catalyst, into: reactor, limits: {dose: 1 mL}}
  drain: {driver: atlas-pump, port: COM4, source: reactor, into: waste, limits: {dose: 100 mL}}
  ir: {driver: line-device, port: COM5, channels: {ester: {unit: mol/L, query: "READ?"}}}
simulation:
  containers:
    substrate: {contents: {ester: 0.2 mol/L}}
    catalyst: {contents: {acid: 0.31 mol/L}} # 0.01 mol/L in the reactor
  reactions:
    - {equation: ester + acid -> product + acid, k: ${second_order} L/mol/min, at: 40 degC, activation: ${activation} kJ/mol}
  channels:
    ir.ester: {container: reactor, species: ester, noise: 0.0005}
