# yaml-language-server: $schema=../experiment.schema.json
# 27 conditions in a 2 mL coil, and the first once more to show any drift. Each is collected only at steady state.
# The numbers are illustrative: this is not a validated procedure.
name: flow-screen

parameters:
  temperature: {min: 40 degC, max: 80 degC}
  residence: {min: 2 min, max: 10 min}
  ratio: {min: 1.0, max: 1.5}

trials: # every combination; the first key varies slowest, so that the bath changes seldom
  - {temperature: [40 degC, 60 degC, 80 degC], residence: [2 min, 5 min, 10 min], ratio: [1.0, 1.25, 1.5]}
  - {temperature: 40 degC, residence: 2 min, ratio: 1.0}

setup: # the balance shows that the line is open
  - dose: {pump: flush, volume: 6 mL, rate: 1 mL/min, verify: {channel: balance.mass, density: 0.87 g/mL, within: 5 %}}
  - stir: {stirrer: plate, speed: 300 rpm}

procedure:
  - heat: {heater: plate, to: $temperature, control: probe.temperature} # stays on between trials
  - wait: {until: abs(probe.temperature - $temperature) < 1 K, for: 5 min, timeout: 3 h} # longer than an undershoot takes to pass
  - together:
      interlocks:
        clog: {when: slope(balance.mass over 2 min) < 0.3 * $flow * 0.87 g/mL, for: 3 min, then: trip}
      background: # stopped when `do` ends; one that ends first fails the trial
        - dose: {pump: a, volume: 10 mL, rate: $flow / (1 + $ratio)}
        - dose: {pump: b, volume: 10 mL, rate: $flow * $ratio / (1 + $ratio)}
      do:
        - wait: # three coil volumes at the right flow
            until: abs(slope(balance.mass over 1 min) / ($flow * 0.87 g/mL) - 1) < 5 %
            for: 3 * $residence
            timeout: 7 * $residence
        - ask: {message: Switch to the next vial, timeout: 2 min} # with a valve: a `switch` action
        - wait: {duration: 1 mL / $flow}
  - await_result: {sample: $trial, names: [yield], unit: "%", timeout: 48 h}

teardown: # skipped after a trip, which is right for a clog
  - dose: {pump: flush, volume: 6 mL, rate: 1 mL/min}
  - heat_off: {heater: plate}

results:
  flow: {is: 2 mL / $residence}
  yield: {min: 0 %, max: 105 %}

agent: {pending: 28} # no trial waits for an earlier one's result
