"""From photographs to bags of patches, and from a fitted model back to maps."""

from bayesmil.images.extractor import PatchExtractor
from bayesmil.images.folder import ImageFolder, read_folder
from bayesmil.images.maps import RegionMap, blend_patches, region_map

__all__ = [
    "ImageFolder",
    "PatchExtractor",
    "RegionMap",
    "blend_patches",
    "read_folder",
    "region_map",
]
