# Hamilton Arc pH. Each block is five 32-bit fields (unit, value, status, minimum, maximum) and must be read whole.
# Status 0x04 (calibration) and 0x08 (warning) leave the value usable.
serial: {baud: 19200, stop: 2}
base: 1
order: CDAB
channels:
  ph:
    register: 2092
    type: float32
    unit: pH
    block: [2090, 2099]
    faults:
      - {register: 2090, type: uint32, ok: [0x1000], text: the sensor is not set to pH}
      - {register: 2094, type: uint32, mask: 0x13, text: the sensor reports an error or is too hot or cold}
  temperature:
    register: 2412
    type: float32
    unit: degC
    block: [2410, 2419]
    faults:
      - {register: 2410, type: uint32, ok: [0x4], text: the sensor is not set to Celsius}
      - {register: 2414, type: uint32, mask: 0x13, text: the sensor reports an error or is too hot or cold}
