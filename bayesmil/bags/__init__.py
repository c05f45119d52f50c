"""The ragged container."""

from bayesmil.bags.container import Bags

__all__ = ["Bags"]
