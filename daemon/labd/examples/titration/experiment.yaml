# yaml-language-server: $schema=../experiment.schema.json
# The purity of potassium hydrogen phthalate, in triplicate, against 0.1 mol/L sodium hydroxide.
# The numbers are illustrative: this is not a validated procedure.
name: acid-assay

trials: [{}, {}, {}] # three replicates, for which the record gives the mean and the RSD

setup: # once: the blank, which is what the water itself takes
  - ask: {message: "Burette primed, tip submerged, pump checked by weight?", timeout: 1 h}
  - dose: {pump: fill, volume: 50 mL, timeout: 30 min} # a `manual` pump asks a person
  - stir: {stirrer: plate, speed: 400 rpm}
  - titrate:
      {pump: burette, channel: ph.value, to: 8.2 pH, for: 30 s, volume: 1 mL, step: {min: 10 uL, max: 20 uL}, name: blank}
  - dose: {pump: tip_out, volume: all, timeout: 30 min}

procedure:
  - ask: {message: Put the next sample on the balance, timeout: 16 h}
  - wait: {stable: balance.mass, within: 0.2 mg, duration: 5 s, timeout: 2 min}
  - measure: {channel: balance.mass, duration: 3 s, name: mass}
  - dose: {pump: fill, volume: 50 mL, timeout: 30 min}
  - dose: {pump: burette, volume: 7 mL, name: predose} # well short of the endpoint
  - titrate:
      pump: burette
      channel: ph.value
      to: 8.2 pH # or: inflection
      for: 30 s # a reading that fades within this time is not yet the endpoint
      volume: 8 mL # the stop volume; reaching it fails the titration and gives no result
      step: {min: 10 uL, max: 0.5 mL}
      accept: {when: abs(slope(ph.value over 5 s)) < 0.3 pH/min, timeout: 30 s}
      timeout: 20 min # counts downtime, so a long interruption spoils the sample
      name: endpoint
      interlocks:
        wrong_bottle: {when: change(ph.value over 1 min) < -0.3 pH, then: trip}

cleanup: # after each trial, also a failed one
  - dose: {pump: tip_out, volume: all, timeout: 1 h}

results:
  assay:
    is: ($endpoint.titre - $blank.titre) * 0.1 mol/L * 204.22 g/mol / $mass
    min: 0 %
    max: 105 %
