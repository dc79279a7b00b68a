# R4DCB08: eight DS18B20 probes.
channels:
  t1: {register: 0, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
  t2: {register: 1, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
  t3: {register: 2, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
  t4: {register: 3, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
  t5: {register: 4, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
  t6: {register: 5, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
  t7: {register: 6, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
  t8: {register: 7, type: int16, scale: 0.1, unit: degC, invalid: [0x8000]}
expect:
  - {register: 0xFD, ok: [0], text: 'the module transmits unasked, which breaks a shared bus'}
