# Two stations that share nothing.
name: twin
poll: 1 s
waits: {lease: 10 min}
containers:
  flask: {capacity: 200 mL, volume: 50 mL}
  syringe: {capacity: 10 mL, volume: 10 mL}
  beaker: {capacity: 200 mL, volume: 50 mL}
instruments:
  plate: {driver: ika, port: /dev/none0, vessel: flask, watchdog: 60 s, limits: {temperature: 150 degC}}
  feed:
    driver: new-era
    port: /dev/none1
    diameter: 19.05 mm
    source: syringe
    into: flask
    limits: {dose: 5 mL, rate: 10 mL/min, per_hour: 8 mL}
  other: {driver: ika, port: /dev/none2, vessel: beaker, watchdog: 60 s, limits: {temperature: 150 degC}}
  probe:
    driver: modbus-sensor
    port: /dev/none3
    address: 1
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC}
