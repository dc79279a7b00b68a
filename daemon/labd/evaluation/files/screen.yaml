objective: Each buffer is half neutralised. Find the one that gives pH ${target}, in as few trials as you can.
parameters:
  buffer: {choices: ${names}}
procedure:
  - dose: {pump: fill, from: $$buffer, volume: 10 mL}
  - wait: {duration: 40 s}
  - measure: {channel: electrode.value, duration: 15 s, name: ph}
cleanup:
  - dose: {pump: drain, volume: all}
results:
  distance: {is: abs($$ph - ${target} pH)}
goal: {minimize: distance, target: 0.12 pH}
budget: {steps: 12}
