# yaml-language-server: $schema=../experiment.schema.json
# The feed starts when the batch's sugar runs out and the oxygen leaps; then it grows exponentially. The air follows the oxygen.
# The numbers are illustrative: this is not a validated procedure.
name: fed-batch

procedure:
  - stir: {stirrer: motor, speed: 600 rpm}
  - heat: {heater: jacket, to: 30 degC, control: jacket.probe}
  - together:
      background:
        - ph_stat: {pump: base, channel: ph.value, to: 6.8 pH, step: {min: 20 uL, max: 1 mL}, every: 1 min, duration: 3 d}
        - control: {channel: oxygen.value, to: 30 %, with: air.flow, min: 0.05 slm, max: 2 slm, gain: 0.005 slm/%, integral: 1 min, duration: 3 d}
      do:
        - wait: {until: change(oxygen.value over 3 min) > 20 %, duration: 18 h, name: batch} # or start anyway
        - dose:
            pump: feed
            duration: 24 h
            rate: min(2 mL/h * exp(0.12 / (1 h) * $elapsed), 4 mL/h)
            every: 1 min
            name: fed
            interlocks: # the profile pauses, and never catches up
              starved_of_air: {when: oxygen.value < 10 %, then: hold, until: oxygen.value > 25 %}
