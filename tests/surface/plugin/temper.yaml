name: temper
procedure:
  - temper: {heater: bath, pump: feed, to: 40 degC, portion: 2 mL, until: flask.volume > 25 mL, soak: 30 min}
  - measure: {channel: bath.temperature, duration: 10 s, name: warmth}
  - measure: {channel: feed.delivered, duration: 1 s, name: fed}
