poll: 2 s
containers:
  flask: {capacity: 150 mL, volume: 50 mL}
  sample: {capacity: 250 mL, volume: 250 mL}
  base: {capacity: 20 mL, volume: 20 mL}
  waste: {capacity: 1 L}
instruments:
  burette:
    {driver: harvard, port: COM1, diameter: 19.13 mm, source: base, into: flask, limits: {dose: 5 mL, rate: 10 mL/min}}
  fill: {driver: atlas-pump, port: COM2, source: sample, into: flask, limits: {dose: 50 mL}}
  drain: {driver: atlas-pump, port: COM3, source: flask, into: waste, limits: {dose: 100 mL}}
  electrode: {driver: atlas-sensor, port: COM4, vessel: flask}
  balance: {driver: mettler, port: COM5, vessel: flask}
simulation:
  species:
    acid: {pka: [${pka}]}
  containers:
    flask: {contents: {acid: ${concentration} mol/L}}
    sample: {contents: {acid: ${concentration} mol/L}}
    base: {contents: {NaOH: 1 mol/L}}
  instruments:
    burette: {delivers: ${delivers} %}
  faults: ${faults}
