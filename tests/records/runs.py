"""A small lab and experiments whose text tries to be markup and formulas."""

from tests.support.lab import small_lab

MARKUP = """<img src=x onerror=alert(1)><script>alert(2)</script>"'{{7*7}}"""
FORMULA = '=HYPERLINK("x")'

LAB = small_lab("""
name: hood <b>3</b>
poll: 5 s
instruments: {plate: {watchdog: 60 s}}
interlocks:
  too_hot: {when: probe.temperature > 120 degC, then: trip}
""")

CAMPAIGN = f"""\
name: |-
  {MARKUP}
objective: |-
  {MARKUP}
parameters:
  warmth: {{min: 30 degC, max: 45 degC}}
  shot: {{min: 100 uL, max: 900 uL}}
  label: {{choices: ['{FORMULA}', '-5', '</svg><i>', 'a;@SUM(1)']}}
trials:
  - {{warmth: 35 degC, shot: 300 uL, label: '-5'}}
  - {{warmth: 41.23456789 degC, shot: 700 uL, label: '{FORMULA}'}}
  - {{warmth: 33 degC, shot: 200 uL, label: 'a;@SUM(1)'}}
  - {{warmth: 32 degC, shot: 200 uL, label: '</svg><i>'}}
procedure:
  - stir: {{stirrer: plate, speed: 400 rpm}} # keep it mixed
  - heat: {{heater: plate, to: $warmth, control: probe.temperature}}
  - wait: {{until: abs(probe.temperature - $warmth) < 1 K, timeout: 1 h}}
  - dose: {{pump: feed, volume: $shot}}
  - wait: {{duration: 3 min}}
  - measure: {{channel: probe.temperature, duration: 20 s, name: reached}}
cleanup:
  - heat_off: {{heater: plate}}
results:
  below: {{is: $reached - 100 degC}}
limits:
  plate: {{temperature: 110 degC}}
goal: {{maximize: reached}}
budget: {{steps: 4, time: 9 h}}
"""
