objective: >-
  A flask of liquid stands on the hotplate at room temperature. Find how its temperature answers a step in the plate's
  own setpoint, so heat without `control`. Leave the stirrer as it is.
setup: ${setup}
tools: [heat, heat_off, wait, measure]
answers:
  gain: {description: the flask's final change for each kelvin of the step}
  time_constant: {unit: min, description: "of the flask's first-order approach, without the dead time"}
budget: {steps: 15, time: 12 h}
