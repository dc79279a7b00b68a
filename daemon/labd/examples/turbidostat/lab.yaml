# yaml-language-server: $schema=../lab.schema.json
name: culture-rack
poll: 60 s
grace: 3 min

containers:
  medium: {capacity: 20 L, volume: 20 L}
  waste: {capacity: 25 L}
  vial_a: {capacity: 200 mL, volume: 100 mL}
  naoh_a: {capacity: 60 mL, volume: 60 mL}
  vial_b: {capacity: 200 mL, volume: 100 mL}
  naoh_b: {capacity: 60 mL, volume: 60 mL}
  vial_c: {capacity: 200 mL, volume: 100 mL}
  naoh_c: {capacity: 60 mL, volume: 60 mL}
  vial_d: {capacity: 200 mL, volume: 100 mL}
  naoh_d: {capacity: 60 mL, volume: 60 mL}

instruments:
  heat_a: &heater
    {driver: ika, port: "socket://127.0.0.1:4010", probe: true, watchdog: 3 min, vessel: vial_a, sensor: heat_a.probe, limits: {temperature: 70 degC}}
  od_a: &od {driver: line-device, port: "socket://127.0.0.1:4011", channels: {value: {unit: OD, query: "READ?"}}}
  ph_a: {driver: atlas-sensor, port: "socket://127.0.0.1:4012", vessel: vial_a}
  in_a: &in {driver: atlas-pump, port: "socket://127.0.0.1:4013", source: medium, into: vial_a, limits: {dose: 25 mL}}
  out_a: &out {driver: atlas-pump, port: "socket://127.0.0.1:4014", source: vial_a, into: waste, limits: {dose: 40 mL}}
  base_a: &base
    {driver: harvard, port: "socket://127.0.0.1:4015", diameter: 26.6 mm, source: naoh_a, into: vial_a, limits: {dose: 0.1 mL}}

  heat_b: {<<: *heater, port: "socket://127.0.0.1:4020", vessel: vial_b, sensor: heat_b.probe}
  od_b: {<<: *od, port: "socket://127.0.0.1:4021"}
  ph_b: {driver: atlas-sensor, port: "socket://127.0.0.1:4022", vessel: vial_b}
  in_b: {<<: *in, port: "socket://127.0.0.1:4023", into: vial_b}
  out_b: {<<: *out, port: "socket://127.0.0.1:4024", source: vial_b}
  base_b: {<<: *base, port: "socket://127.0.0.1:4025", source: naoh_b, into: vial_b}

  heat_c: {<<: *heater, port: "socket://127.0.0.1:4030", vessel: vial_c, sensor: heat_c.probe}
  od_c: {<<: *od, port: "socket://127.0.0.1:4031"}
  ph_c: {driver: atlas-sensor, port: "socket://127.0.0.1:4032", vessel: vial_c}
  in_c: {<<: *in, port: "socket://127.0.0.1:4033", into: vial_c}
  out_c: {<<: *out, port: "socket://127.0.0.1:4034", source: vial_c}
  base_c: {<<: *base, port: "socket://127.0.0.1:4035", source: naoh_c, into: vial_c}

  heat_d: {<<: *heater, port: "socket://127.0.0.1:4040", vessel: vial_d, sensor: heat_d.probe}
  od_d: {<<: *od, port: "socket://127.0.0.1:4041"}
  ph_d: {driver: atlas-sensor, port: "socket://127.0.0.1:4042", vessel: vial_d}
  in_d: {<<: *in, port: "socket://127.0.0.1:4043", into: vial_d}
  out_d: {<<: *out, port: "socket://127.0.0.1:4044", source: vial_d}
  base_d: {<<: *base, port: "socket://127.0.0.1:4045", source: naoh_d, into: vial_d}

stations:
  a: {vial: vial_a, heater: heat_a, od: od_a, ph: ph_a, inflow: in_a, outflow: out_a, base: base_a}
  b: {vial: vial_b, heater: heat_b, od: od_b, ph: ph_b, inflow: in_b, outflow: out_b, base: base_b}
  c: {vial: vial_c, heater: heat_c, od: od_c, ph: ph_c, inflow: in_c, outflow: out_c, base: base_c}
  d: {vial: vial_d, heater: heat_d, od: od_d, ph: ph_d, inflow: in_d, outflow: out_d, base: base_d}

simulation:
  species:
    phosphate: {pka: [2.15, 7.2, 12.35]}
  containers:
    medium: {contents: {sugar: 50 mmol/L, phosphate: 20 mmol/L, NaOH: 28 mmol/L}}
    vial_a: &culture {contents: {cells: 4 mmol/L, sugar: 46 mmol/L, phosphate: 20 mmol/L, NaOH: 28 mmol/L}}
    naoh_a: &naoh {contents: {NaOH: 1 mol/L}}
    vial_b: *culture
    naoh_b: *naoh
    vial_c: *culture
    naoh_c: *naoh
    vial_d: *culture
    naoh_d: *naoh
  reactions: # Monod growth
    - {equation: sugar + cells -> 2 cells + HCl, km: {sugar: 0.05 mmol/L}, k: 0.25 1/h}
  channels:
    od_a.value: {container: vial_a, species: cells, factor: 100, noise: 0.002}
    od_b.value: {container: vial_b, species: cells, factor: 100, noise: 0.002}
    od_c.value: {container: vial_c, species: cells, factor: 100, noise: 0.002}
    od_d.value: {container: vial_d, species: cells, factor: 100, noise: 0.002}
