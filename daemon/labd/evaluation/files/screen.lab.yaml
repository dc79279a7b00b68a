poll: 5 s
containers: ${containers}
instruments:
  selector: {driver: vici, port: COM1, positions: ${ports}, safe: {port: keep}}
  fill:
    {driver: atlas-pump, port: COM2, source: {valve: selector.port, positions: ${bottles}}, into: vial, limits: {dose: 10 mL}}
  drain: {driver: atlas-pump, port: COM3, source: vial, into: waste, limits: {dose: 20 mL}}
  electrode: {driver: atlas-sensor, port: COM4, vessel: vial}
simulation:
  species: ${species}
  containers: ${contents}
