# yaml-language-server: $schema=../lab.schema.json
name: crystallizer
poll: 5 s

containers:
  reactor: {capacity: 200 mL, volume: 60 mL}
  solvent: {capacity: 250 mL, volume: 250 mL}

instruments:
  jacket:
    driver: huber
    port: socket://127.0.0.1:4001
    probe: true
    vessel: reactor
    sensor: jacket.probe
    limits: {min_temperature: -15 degC, temperature: 95 degC}
  dilute: {driver: atlas-pump, port: "socket://127.0.0.1:4002", source: solvent, into: reactor, limits: {dose: 20 mL}}
  turbidity: {driver: line-device, port: "socket://127.0.0.1:4003", channels: {value: {unit: NTU, query: "READ?"}}}

simulation:
  species:
    acid: {solubility: {concentration: 0.25 mol/L, at: 25 degC, heat: 28 kJ/mol, metastable: 8 K}}
  containers:
    reactor: {contents: {acid: 0.68 mol/L}} # 6 g at 146 g/mol
  channels:
    turbidity.value: {container: reactor, species: acid_solid, factor: 20000, offset: 2, noise: 0.5}
