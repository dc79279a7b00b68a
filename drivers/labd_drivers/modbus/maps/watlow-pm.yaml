# Watlow EZ-ZONE PM, default data map, comms port 1. It leaves the factory on Standard Bus: choose Modbus on its panel.
order: CDAB
order_from: {register: 2488, values: {1331: CDAB, 1330: ABCD}}
unit_from: {register: 2490, values: {30: degF, 15: degC}}
channels:
  temperature:
    register: 360
    type: float32
    unit: degC
    # During a fault the process value keeps its last good reading.
    faults: [{register: 362, ok: [61], text: the sensor input has a fault}]
  setpoint: {register: 2160, type: float32, unit: degC}
  power: {register: 1904, type: float32, unit: "%"}
setpoint: {register: 2160, type: float32}
setpoint_limits: [{register: 2164, type: float32}, {register: 2166, type: float32}]
run: {register: 1880, start: 10, stop: 62}
before_heat:
  - {register: 2494, value: 59} # stop saving writes, so a ramp causes no wear and it is off after a power cut
