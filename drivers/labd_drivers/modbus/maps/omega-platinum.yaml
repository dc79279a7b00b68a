# Omega Platinum CN32Pt, CN16Pt and CN8Pt. It cannot be asked for its unit: add `unit: degF` if its panel shows °F.
serial: {baud: 19200}
order: ABCD
channels:
  temperature: {register: 528, type: float32, unit: degC}
  setpoint: {register: 548, type: float32, unit: degC}
  power: {register: 554, type: float32, unit: "%"}
setpoint: {register: 544, type: float32}
# In absolute setpoint mode a write to 544 is silently ignored, and only the stored one counts.
fallback_setpoint: {register: 738, type: float32, stored: true}
setpoint_limits: [{register: 706, type: float32}, {register: 708, type: float32}]
run: {register: 576, start: 6, stop: 8}
before_heat:
  - {register: 704, value: 1} # do not start by itself at power-up
