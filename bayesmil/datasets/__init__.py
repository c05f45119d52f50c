"""Data with known instance labels or regions, for examples and tests. Nothing is downloaded."""

from bayesmil.datasets.bag_sets import load_digit_bags, make_bags
from bayesmil.datasets.retina import make_retina_images
from bayesmil.datasets.study import make_study

__all__ = ["load_digit_bags", "make_bags", "make_retina_images", "make_study"]
