"""Several benches, one campaign: each keeps its own daemon and record, and they meet in Optuna's storage."""

from labd.campaign.sharing.joining import check, enrol
from labd.campaign.sharing.member import Member, take_part

__all__ = ["Member", "check", "enrol", "take_part"]
