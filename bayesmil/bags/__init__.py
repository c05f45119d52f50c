"""The ragged container, and sums over its bags."""

from bayesmil.bags.container import Bags

__all__ = ["Bags"]
