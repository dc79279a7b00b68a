# yaml-language-server: $schema=../experiment.schema.json
# Clear and cloud points, twice at each of four dilutions, and the heat of solution from them.
# The numbers are illustrative: this is not a validated procedure.
name: solubility
trials: [{}, {}, {}, {}]

setup: # dissolve all of it first
  - heat: {heater: jacket, to: 62 degC, control: jacket.probe}
  - wait: {until: turbidity.value < 20 NTU and jacket.probe > 61 degC, for: 2 min, timeout: 3 h}

procedure:
  - compute: {is: 6 g / reactor.volume, unit: g/L, name: concentration}
  - repeat:
      times: 2
      do: # each ramp ends on a reading, and the next begins where it had got to
        - heat: {heater: jacket, to: 0 degC, rate: 0.5 K/min, control: jacket.probe, until: turbidity.value > 100 NTU}
        - compute: {is: jacket.probe, name: cloud}
        - heat: {heater: jacket, to: 70 degC, rate: 0.5 K/min, control: jacket.probe, until: turbidity.value < 20 NTU}
        - compute: {is: jacket.probe, name: clear}

cleanup:
  - dose: {pump: dilute, volume: 20 mL}
  - wait: {duration: 10 min}

results:
  saturation: {is: mean($clear)}
  metastable: {is: mean($clear) - mean($cloud)}

analysis: # van 't Hoff's equation has the form of Arrhenius's, so `activation` is the heat of solution
  - fit: {model: arrhenius, x: $saturation, y: $concentration, name: vant_hoff}
