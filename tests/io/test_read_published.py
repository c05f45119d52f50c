import json

import numpy as np

from bayesmil.io.reading import read_bags


def test_every_published_file_reads_without_options(shared):
    for name, expected in json.loads((shared / "formats/expected.json").read_text()).items():
        bags, y = read_bags(shared / "formats" / name)
        assert expected == {
            "bags": len(bags),
            "instances": bags.sizes.sum(),
            "features": bags.n_features,
            "positive_bags": y.sum(),
            "feature_sum": round(sum(bag.sum() for bag in bags), 4),
        }, name


def test_birds_are_four_tasks_that_share_their_recordings(shared):
    bags, y = read_bags(shared / "benchmarks/birds.npz")
    with np.load(shared / "benchmarks/birds.npz") as arrays:
        for task, column in zip(arrays["tasks"], arrays["y"].T, strict=True):
            np.testing.assert_array_equal(y[bags.tasks == task], column)
            np.testing.assert_array_equal(np.vstack(list(bags[bags.tasks == task])), arrays["X"])
    assert len(set(bags.groups)) == 548
