import io
import shutil

import numpy as np
from data.pictures import encoded, fill, picture, split_counts, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from netwright.data.dataset import open_dataset
from netwright.data.listing import TEST, TRAIN, UNSPLIT, VALIDATION
from netwright.data.splits import complete_splits

DIGESTS = np.random.default_rng(0).integers(0, 2**64, 200_000, np.uint64)
# (which image, its label, its given split), with many repeats
ROWS = st.lists(
    st.tuples(st.integers(0, 40), st.integers(0, 2), st.sampled_from([0, 0, 0, 0, 1])), min_size=1
)


def sizes(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    splits = complete_splits(
        np.full(len(labels), UNSPLIT), labels, DIGESTS[: len(labels)], np.arange(len(labels)), 0
    )
    return np.stack([np.bincount(labels[splits == split], minlength=len(counts)) for split in range(3)], 1)


def test_shares_by_class():
    assert sizes([1000, 20, 3, 2, 1]).tolist() == [
        [700, 150, 150],
        [14, 3, 3],
        [1, 1, 1],
        [1, 1, 0],
        [1, 0, 0],
    ]
    assert (sizes([3] * 1001) == 1).all()


def test_held_out_sets_are_capped():
    assert sizes([150_000, 50_000]).tolist() == [[138_750, 3_750, 7_500], [46_250, 1_250, 2_500]]


def test_groups_that_span_classes_fill_the_shares_of_each():
    generator = np.random.default_rng(0)
    groups, labels = generator.integers(300, size=3000), generator.choice(3, 3000, p=[0.85, 0.12, 0.03])
    splits = complete_splits(np.full(3000, UNSPLIT), labels, DIGESTS[:3000], groups, 0)
    for split in VALIDATION, TEST:
        shares = np.bincount(labels, splits == split) / np.bincount(labels)
        assert shares.min() > 0.1 and shares.max() < 0.22


def test_a_class_of_three_unequal_groups_gives_one_to_each_split_and_trains_on_the_largest():
    groups = np.repeat([0, 1, 2], [1, 1, 30])
    splits = complete_splits(np.full(32, UNSPLIT), np.zeros(32, int), DIGESTS[:32], groups, 0)
    assert np.bincount(splits).tolist() == [30, 1, 1]


@given(ROWS, st.booleans(), st.integers(0, 9), st.randoms(), st.integers(1, 4))
def test_made_splits_are_sound_whatever_the_order(rows, unsplit, seed, random, group_size):
    images, labels, given_splits = np.array(rows).T
    groups = images // group_size
    if unsplit:
        given_splits[:] = UNSPLIT
    splits = complete_splits(given_splits, labels, DIGESTS[images], groups, seed)
    pool = given_splits <= TRAIN
    assert (splits[~pool] == given_splits[~pool]).all()
    assert set(labels[pool]) == set(labels[splits == TRAIN])
    for row in np.flatnonzero(pool & (splits != TRAIN)):
        assert set(splits[groups == groups[row]]) == {splits[row]}
    order = random.sample(range(len(rows)), len(rows))
    shuffled = complete_splits(
        given_splits[order], labels[order], DIGESTS[images][order], groups[order], seed
    )
    assert (shuffled == splits[order]).all()


def test_seeds_draw_independently():
    labels, given_splits = np.zeros(20_000, int), np.full(20_000, UNSPLIT)
    first, second = (
        complete_splits(given_splits, labels, DIGESTS[:20_000], np.arange(20_000), seed) for seed in (0, 1)
    )
    for split in (VALIDATION, TEST):
        assert 0.12 < (second[first == split] == split).mean() < 0.18


def test_twins_are_found_across_formats_and_metadata_at_any_side(tmp_path):
    fill(tmp_path, {"a": 6, "b": 6})
    photo = encoded(picture("photo", (200, 160)), "JPEG")
    other = picture("other", (208, 160))
    write(tmp_path / "a/photo.jpg", photo)
    write(tmp_path / "a/photo.png", encoded(Image.open(io.BytesIO(photo))))
    write(tmp_path / "a/tagged.jpg", encoded(other, "JPEG", comment="holiday"))
    write(tmp_path / "b/untagged.jpg", encoded(other, "JPEG"))
    write(tmp_path / "b/z.bmp", encoded(picture(("b", 0)), "BMP"))
    small, large = open_dataset(tmp_path, max_side=4), open_dataset(tmp_path)
    summary = large.summary()
    found = [[each["path"].removeprefix(f"{tmp_path}/") for each in group] for group in summary["duplicates"]]
    assert found == [
        ["a/photo.jpg", "a/photo.png"],
        ["a/tagged.jpg", "b/untagged.jpg"],
        ["b/000.png", "b/z.bmp"],
    ]
    assert summary["conflicts"] == [summary["duplicates"][1]]
    assert {each["split"] for each in summary["conflicts"][0]} == {"train"}
    assert small.summary() == large.summary()
    assert small.test.tolist() == large.test.tolist()


def test_a_leak_between_given_splits_is_kept_and_reported(tmp_path):
    fill(tmp_path, {"train/a": 5, "train/b": 5, "test/a": 1})
    shutil.copy(tmp_path / "train/a/000.png", tmp_path / "test/a/copy.png")
    dataset = open_dataset(tmp_path)
    assert split_counts(dataset)["test"] == {"a": 2, "b": 0}
    assert "across the given splits, which flatters accuracy: 1" in dataset.describe()


def test_test_labels_reach_neither_train_nor_validation(tmp_path):
    fill(tmp_path, {"train/a": 9, "train/b": 9, "test/a": 2, "test/b": 2})
    shutil.copy(tmp_path / "train/a/000.png", tmp_path / "test/a/copy.png")
    before = open_dataset(tmp_path)
    for old, new in (("a", "spare"), ("b", "a"), ("spare", "b")):
        (tmp_path / "test" / old).rename(tmp_path / "test" / new)
    after = open_dataset(tmp_path)
    assert before.fingerprint != after.fingerprint
    for split in ("train", "validation"):
        indices = getattr(before, split)
        np.testing.assert_array_equal(indices, getattr(after, split))
        np.testing.assert_array_equal(before.pixels[indices], after.pixels[indices])
        np.testing.assert_array_equal(before.labels[indices], after.labels[indices])


def test_a_thousand_and_one_classes_with_one_fifty_times_as_large(tmp_path):
    labels = np.repeat(np.arange(1001), [150] + [3] * 1000)
    np.savez(tmp_path / "many.npz", x=DIGESTS[: 2 * len(labels)].view(np.uint8).reshape(-1, 4, 4), y=labels)
    dataset = open_dataset(tmp_path / "many.npz")
    for split in (dataset.train, dataset.validation, dataset.test):
        assert len(set(dataset.labels[split])) == 1001
