"""Actions written for labd 0.1.0, which use all that its manual allowed."""

from labd.plugin import Action, Condition, Failed, HeaterName, Temperature, Time, Volume, action


class Temper(Action):
    """Warm the bath, and then feed portions for as long as a condition does not hold."""

    kind = "temper"
    offered = {"heater": "", "pump": "", "to": "40 degC", "portion": "1 mL", "until": "", "soak": "1 min"}

    heater: HeaterName
    pump: str  # 0.1.0 knew an instrument by the name of its field, whatever the type
    to: Temperature
    portion: Volume
    until: Condition
    soak: Time

    def warming(self):
        return [action("heat", heater=self.heater, to=self.to), action("wait", duration=self.soak)]

    def feeding(self):
        return [action("dose", pump=self.pump, volume=self.portion)]

    async def perform(self, context):
        await context.perform_all(self.warming(), "warming")
        while not context.holds(self.until):
            if (portions := context.progress.get("portions", 0)) == 5:
                raise Failed("five portions were not enough")
            await context.perform_all(self.feeding(), f"portion-{portions}")
            await context.remember(portions=portions + 1)
        return f"fed {context.progress['portions']} portions at {self.to.of(context.scope):g} degC"

    def rehearse(self, rehearsal):
        rehearsal.run(self.warming() + self.feeding(), "parts")
        rehearsal.spend(0, 60)
