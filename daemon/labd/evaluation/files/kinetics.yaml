objective: >-
  An ester decays by first order once its catalyst is in, and ir.ester follows it. Find the rate constant and the
  activation energy. The reactor may be run from 30 to 60 °C, and there is enough for eight batches.
tools: [start_batch, wait, measure]
procedures:
  start_batch:
    description: Empty the reactor, fill it, bring it to this temperature (with its unit), and start the reaction.
    parameters: [temperature]
    do:
      - dose: {pump: drain, volume: all}
      - dose: {pump: fill, volume: 30 mL}
      - heat: {heater: jacket, to: $$temperature, control: jacket.probe}
      - wait: {until: abs(jacket.probe - $$temperature) < 0.2 K, for: 3 min, timeout: 2 h}
      - dose: {pump: add, volume: 1 mL}
      - wait: {duration: 2 min}
answers:
  k: {unit: 1/min, description: the rate constant at 40 °C}
  activation: {unit: kJ/mol}
budget: {steps: 20, time: 24 h}
