# yaml-language-server: $schema=../experiment.schema.json
# An enzyme hydrolyses 50 mmol of an ester for up to two days. The base that keeps the pH at 7.5 measures its progress.
# The numbers are illustrative: this is not a validated procedure.
name: enzymatic-hydrolysis

limits: # for this run; they may only tighten the lab's
  base: {total: 55 mL}
  acid: {total: 0 mL}

interlocks:
  caustic: {when: ph.value > 8.0 pH, for: 5 s, then: trip}
  denature: {when: probe.temperature > 42 degC, then: trip}

procedure:
  - ask: {message: "Calibrated in two buffers, and checked in a third?", timeout: 1 h}
  - stir: {stirrer: plate, speed: 400 rpm}
  - heat: {heater: plate, to: 37 degC, control: probe.temperature}
  - wait: {until: abs(probe.temperature - 37 degC) < 0.5 K, for: 5 min, timeout: 1 h}

  - ph_stat:
      <<: &stat # the settings that all three stages share
        pump: base
        channel: ph.value
        to: 7.5 pH
        step: {min: 10 uL, max: 200 uL}
        every: 15 s
        lockout: 0.6 mL # a loose probe reads a plausible 7: hold if this much base does not bring the pH closer
      until: ph.value > 7.495 pH
      timeout: 20 min
  - ph_stat: {<<: *stat, duration: 10 min} # lets it settle, so that the blank is only what the ester takes by itself
  - ph_stat: {<<: *stat, duration: 1 h, name: blank}

  - dose: {pump: pipette, volume: 2 mL, timeout: 30 min} # by hand; confirming it is time zero
  - ph_stat:
      <<: *stat
      name: main
      duration: 48 h
      until: $conversion > 98 % or change(base.delivered over 1 h) < 0.05 mL # the record says which it was

  - heat_off: {heater: plate}
  - ask: {message: "Reading in pH 7 buffer?", name: buffer, unit: pH, timeout: 24 h}

results:
  conversion:
    is: ($main.volume - $blank.volume * $main.duration / $blank.duration) * 1 mol/L / (50 mmol)
    unit: "%"
  buffer: {min: 6 pH, max: 8 pH} # anything else is taken for a typing mistake, and refused
  drift: {is: $buffer - 7 pH}
