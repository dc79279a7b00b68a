containers:
  flask: {capacity: 200 mL, volume: 20 mL}
  water: {capacity: 500 mL, volume: 500 mL}
instruments:
  bath: {driver: acme-bath, port: /dev/ttyUSB0, vessel: flask, limits: {temperature: 90 degC}}
  feed: {driver: atlas-pump, port: /dev/ttyUSB1, source: water, into: flask, limits: {dose: 10 mL}}
