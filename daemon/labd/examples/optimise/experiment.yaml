# yaml-language-server: $schema=../experiment.schema.json
# Twenty trials in one flask. An HPLC gives each one's peak areas minutes or hours later, in any order.
# The numbers are illustrative: this is not a validated procedure.
name: catalyst-optimization
objective: Highest assay yield with impurity under 2 %.

parameters:
  temperature: {min: 50 degC, max: 80 degC}
  catalyst: {min: 0.5 %, max: 5 %}

trials: # these run first: the centre twice, which shows the noise. Then the decider takes over
  - {temperature: [65 degC, 65 degC], catalyst: 2 %}

approval: {when: $temperature > 75 degC, timeout: 10 h}

setup:
  - ask: {message: "Lines primed, vials loaded, waste empty?", timeout: 1 h}

procedure:
  - dose: {pump: substrate, volume: 30 mL}
  - dose: {pump: solvent, volume: 6.5 mL - $catalyst_volume} # never under the 0.5 mL that this pump can deliver
  - stir: {stirrer: plate, speed: 400 rpm}
  - heat: {heater: plate, to: $temperature, control: probe.temperature}
  - wait: {until: abs(probe.temperature - $temperature) < 1 K, for: 3 min, timeout: 40 min}
  - dose: {pump: catalyst, volume: $catalyst_volume}
  - wait:
      duration: 60 min
      timeout: 62 min # counts downtime, so a trial that reacted for longer is not compared with the others
      interlocks:
        spoiled: {when: abs(probe.temperature - $temperature) > 5 K, for: 2 min, then: fail}
  - dose: {pump: sampler, volume: 1.5 mL}
  # Asks for the result without waiting for it. Label the vial with the sample id that it gives, such as r1-7.
  - await_result: {sample: $trial, names: [product, standard, byproduct], timeout: 24 h}

cleanup: # the balance under the waste bottle shows that the flask really drains
  - heat_off: {heater: plate}
  - wait: {until: probe.temperature < 30 degC, timeout: 2 h}
  - repeat:
      times: 2
      do:
        - dose: &drain
            {pump: drain, volume: all, extra: 10 mL, verify: {channel: balance.mass, density: 0.87 g/mL, within: 10 %}}
        - dose: {pump: solvent, volume: 40 mL}
  - dose: *drain

teardown:
  - stir: {stirrer: plate, speed: 0 rpm}

results:
  catalyst_volume: {is: $catalyst * 6 mmol / (0.05 mol/L)}
  yield: {is: $product / $standard * 83 %, min: 0 %, max: 105 %} # areas that give more are refused
  impurity: {is: $byproduct / $standard * 100 %}

goal: {maximize: yield, require: $impurity < 2 %}
budget: {steps: 20, time: 70 h}
agent: {decider: optimizer, pending: 6} # up to six samples may be at the HPLC when the next trial starts
