"""Data with known instance labels or regions, for examples and tests. Nothing is downloaded."""

from bayesmil.datasets._bags import BagDataset, load_digit_bags, make_bags
from bayesmil.datasets._retina import ImageDataset, make_retina_images

__all__ = ["BagDataset", "ImageDataset", "load_digit_bags", "make_bags", "make_retina_images"]
