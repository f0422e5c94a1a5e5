"""Checks delivery from outside the bridge, through whatever faults a test causes meanwhile."""

from ledger.book import Findings, Ledger
from ledger.clients import Producer, drain
from ledger.proxy import Proxy

__all__ = ["Findings", "Ledger", "Producer", "Proxy", "drain"]
