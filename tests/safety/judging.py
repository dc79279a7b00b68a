"""What labd believes, held against the world's truth, and a person who can see that truth."""

COUNT = 0.011  # mL: one step of the coarsest pump counter


def assert_inventory_brackets_truth(bench, status):
    for name, believed in status.containers.items():
        true = bench.truth.containers[name].volume
        slack = COUNT * (1 + sum(pump.starts for pump in bench.truth.pumps.values()))
        assert believed.low - slack <= true <= believed.high + slack, f"{name} holds {true}, not {believed}"


async def settle_truthfully(bench, service):
    """`labd clear --delivered`, by someone who can tell exactly what each uncertain dose came to."""
    transfers = service.store.transfers.all()
    for doubt in (each for each in transfers if each.status == "uncertain"):
        others = [each for each in transfers if each.pump == doubt.pump and each.dose != doubt.dose]
        delivered = bench.truth.pumps[doubt.pump].moved - sum(each.confirmed for each in others)
        low, high = doubt.before + doubt.confirmed, doubt.before + doubt.most
        slack = COUNT * bench.truth.pumps[doubt.pump].starts
        assert low - slack <= delivered <= high + slack, f"{delivered} mL is outside {doubt}"
        await service.clear("tester", doubt.pump, f"{min(max(delivered, low), high):.6f} mL")
    await service.clear("tester")
