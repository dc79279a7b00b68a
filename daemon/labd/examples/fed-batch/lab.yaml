# yaml-language-server: $schema=../lab.schema.json
name: fermenter
poll: 10 s
grace: 2 min

containers:
  tank: {capacity: 2 L, volume: 1 L}
  glucose: {capacity: 140 mL, volume: 140 mL}
  naoh: {capacity: 140 mL, volume: 140 mL}

instruments:
  jacket:
    driver: huber
    port: socket://127.0.0.1:4001
    probe: true
    vessel: tank
    sensor: jacket.probe
    limits: {min_temperature: 10 degC, temperature: 50 degC}
  motor: {driver: eurostar, port: "socket://127.0.0.1:4002", vessel: tank, limits: {speed: 800 rpm}}
  air:
    driver: alicat
    port: socket://127.0.0.1:4003
    unit: slm
    decimals: 3
    limits: {flow: {min: 0 slm, max: 2 slm}}
    safe: {flow: 0.5 slm} # a culture has to go on breathing
  feed:
    {driver: harvard, port: "socket://127.0.0.1:4004", diameter: 26.6 mm, source: glucose, into: tank, limits: {dose: 140 mL, rate: 1 mL/min}}
  base:
    {driver: harvard, port: "socket://127.0.0.1:4005", diameter: 26.6 mm, source: naoh, into: tank, limits: {dose: 1 mL, rate: 5 mL/min}}
  ph: {driver: atlas-sensor, port: "socket://127.0.0.1:4006", vessel: tank}
  oxygen: {driver: line-device, port: "socket://127.0.0.1:4007", channels: {value: {unit: "%", query: "READ?"}}}

simulation:
  species:
    phosphate: {pka: [2.15, 7.2, 12.35]}
  containers:
    tank:
      temperature: 30 degC
      contents: {sugar: 40 mmol/L, cells: 10 mmol/L, O2: 0.25 mmol/L, phosphate: 50 mmol/L, NaOH: 65 mmol/L}
      aeration: {species: O2, saturation: 0.25 mmol/L, transfer: 100 1/h, flow: air.flow}
    glucose: {contents: {sugar: 3 mol/L}}
    naoh: {contents: {NaOH: 2 mol/L}}
  reactions: # Monod growth
    - {equation: 2 sugar + 2 O2 + cells -> 2 cells + HCl, km: {sugar: 0.3 mmol/L, O2: 0.005 mmol/L}, k: 0.2 1/h}
  channels:
    oxygen.value: {container: tank, species: O2, factor: 4000, noise: 0.2, lag: 20 s}
