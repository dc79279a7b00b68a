# XY-MD02 air temperature and humidity. For the look-alike that starts at register 0, add `base: 1`.
table: input
channels:
  temperature: {register: 1, type: int16, scale: 0.1, unit: degC}
  humidity: {register: 2, type: uint16, scale: 0.1, unit: "%"}
