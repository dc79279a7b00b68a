# yaml-language-server: $schema=../experiment.schema.json
# One vial of a culture, held between two densities for five days. It is run once for each station:
#   labd run experiment.yaml --station a --station b --station c --station d --set top="0.6 OD"
# The numbers are illustrative: this is not a validated procedure.
name: turbidostat
parameters:
  top: {min: 0.3 OD, max: 1 OD}
trials: [{top: 0.6 OD}]

procedure:
  - stir: {stirrer: heater, speed: 400 rpm}
  - heat: {heater: heater, to: 37 degC, control: heater.probe}
  - together:
      background:
        - ph_stat: {pump: base, channel: ph.value, to: 7 pH, step: {min: 10 uL, max: 100 uL}, every: 5 min, duration: 6 d}
      do:
        - repeat:
            duration: 5 d
            do:
              - wait: {until: od.value > $top, for: 1 min, timeout: 12 h, name: grow}
              - fit: {model: exponential, y: od.value, over: 0.9 * $grow.duration, name: growth}
              - dose: {pump: inflow, volume: 25 mL}
              - dose: {pump: outflow, volume: vial.volume - 100 mL}

results:
  rate: {is: mean($growth.rate), unit: 1/h}
  doubling: {is: ln(2) / $rate, unit: min}
