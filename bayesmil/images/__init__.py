"""From photographs to bags of patches, and from a fitted model back to maps."""

from bayesmil.images.extractor import PatchExtractor
from bayesmil.images.folder import read_folder
from bayesmil.images.maps import region_map

__all__ = ["PatchExtractor", "read_folder", "region_map"]
