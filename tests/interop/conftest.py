"""The interop tests start bridges as the system tests do."""

from system.conftest import make_bridge

__all__ = ["make_bridge"]
