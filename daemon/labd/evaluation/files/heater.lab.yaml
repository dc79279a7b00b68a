poll: 5 s
containers:
  flask: {capacity: 200 mL, volume: 150 mL}
instruments:
  plate: {driver: ika, port: COM1, vessel: flask, sensor: probe.temperature, watchdog: 30 s, limits: {temperature: 90 degC}}
  probe:
    driver: modbus-sensor
    port: COM2
    channels:
      temperature: {register: 0, type: int16, scale: 0.1, unit: degC}
simulation:
  ambient: ${ambient} degC
  containers:
    flask: {specific_heat: ${specific_heat} J/g/K}
