"""From photographs to bags of patches, and from a fitted model back to maps."""

from bayesmil.images.extractor import PatchExtractor

__all__ = ["PatchExtractor"]
