# yaml-language-server: $schema=../experiment.schema.json
# A rate constant at each of four temperatures, and the activation energy from those.
# The numbers are illustrative: this is not a validated procedure.
name: kinetics
parameters:
  temperature: {min: 30 degC, max: 60 degC}
trials: [{temperature: [30 degC, 40 degC, 50 degC, 60 degC]}]

procedure:
  - dose: {pump: syringe, from: substrate, volume: 30 mL} # one pump, and a selector valve
  - heat: {heater: jacket, to: $temperature, control: jacket.probe}
  - wait: {until: abs(jacket.probe - $temperature) < 0.2 K, for: 3 min, timeout: 2 h}
  - dose: {pump: syringe, from: catalyst, volume: 1 mL}
  - wait: {duration: 2 min} # the catalyst is cold, and the vessel has to come back
  - wait: {until: ir.ester < 0.01 mol/L, duration: 2 h, name: reaction} # either is a success
  - fit: {model: first_order, y: ir.ester, over: $reaction.duration, name: decay}

cleanup:
  - dose: {pump: drain, volume: all}
  - repeat: {times: 2, do: [{dose: {pump: syringe, from: solvent, volume: 20 mL}}, {dose: {pump: drain, volume: all}}]}

analysis:
  - fit: {model: arrhenius, x: $temperature, y: $decay.k, name: barrier}
