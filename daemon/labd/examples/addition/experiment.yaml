# yaml-language-server: $schema=../experiment.schema.json
# A feed that gives off heat. It pauses while the flask is too warm or too cold, and never catches up afterwards.
# The numbers are illustrative: this is not a validated procedure.
name: exothermic-addition

interlocks: # watched for the whole run, on top of the lab's
  too_hot: {when: probe.temperature > 70 degC, then: trip}
  runaway: {when: slope(probe.temperature over 1 min) > 2 K/min, then: trip}

procedure:
  - ask: {message: "Flask charged, line primed, probe immersed, condenser on, cut-off set?", timeout: 30 min}
  - stir: {stirrer: plate, speed: 400 rpm}
  - heat: {heater: plate, to: 45 degC, rate: 1 K/min, control: probe.temperature}
  - wait: {until: abs(probe.temperature - 45 degC) < 1 K, for: 5 min, timeout: 60 min}

  # A test dose has to show its heat. If the reaction has not started, the feed would accumulate, then react at once.
  - ask: {message: Stay for the 5 % test dose, timeout: 30 min}
  - measure: {channel: probe.temperature, duration: 30 s, name: before}
  - dose: {pump: feed, volume: 1 mL, rate: 0.67 mL/min}
  - wait: {until: probe.temperature > $before + 0.7 K, timeout: 3 min}

  - dose:
      pump: feed
      volume: 19 mL
      rate: 0.67 mL/min
      timeout: 3 h # pauses included
      interlocks: # for this action only
        warm: {when: probe.temperature > 48 degC, then: hold, until: probe.temperature < 46 degC}
        cold: {when: probe.temperature < 42 degC, then: hold, until: probe.temperature > 43 degC}
        unstirred: {when: plate.speed < 200 rpm, for: 5 s, then: trip}

  - heat: {heater: plate, to: 60 degC, rate: 0.5 K/min, control: probe.temperature}
  - wait:
      duration: 6 h
      timeout: 9 h
      interlocks: # a hold stops the clock, so these are six hours within the band
        band: {when: abs(probe.temperature - 60 degC) > 2 K, then: hold, until: abs(probe.temperature - 60 degC) < 1 K}

  - heat_off: {heater: plate}
  - wait: {until: probe.temperature < 30 degC, timeout: 3 h}
  - ask: {message: "Quench now?", timeout: 16 h}
  - dose: {pump: quench, volume: 20 mL, rate: 1 mL/min}
