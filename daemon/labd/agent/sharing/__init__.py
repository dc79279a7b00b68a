"""Several benches, one campaign: each keeps its own daemon and record, and they meet in Optuna's storage."""

from labd.agent.sharing.joining import check, enrol
from labd.agent.sharing.member import Member, take_part

__all__ = ["Member", "check", "enrol", "take_part"]
