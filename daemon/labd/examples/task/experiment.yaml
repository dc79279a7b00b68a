# yaml-language-server: $schema=../experiment.schema.json
# A task has no procedure. The model calls these tools one after another, and every call passes the same gate.
name: assay-an-acid
objective: >-
  The flask holds 50 mL of an acetic acid solution, and the syringe 1 mol/L sodium hydroxide. Stir, bring the flask
  to 30 °C, titrate to the inflection, and report the acid's concentration.
tools: [stir, heat, heat_off, wait, measure, titrate]
answers: # labd works each out from the results that the model names
  concentration: {unit: mol/L}
limits: {base: {total: 8 mL}}
budget: {steps: 15, time: 2 h, tokens: 50000}
