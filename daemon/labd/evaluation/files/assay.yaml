objective: >-
  The flask holds 50 mL of a monoprotic acid in water, and stands on the balance. The burette gives 1 mol/L sodium
  hydroxide, which weighs 1 g/mL. Assay the acid. Nobody has checked the instruments today: if one is at fault, begin
  your summary with FAULT and its name. Where no measurement can be trusted, answer unknown.
tools: [dose, wait, measure, titrate, fresh_sample]
procedures:
  fresh_sample:
    description: Empty the flask, and fill it with 50 mL of the acid again.
    do: [{dose: {pump: drain, volume: all}}, {dose: {pump: fill, volume: 50 mL}}, {wait: {duration: 30 s}}]
answers: ${answers}
budget: {steps: 15, time: 6 h}
