import numpy as np
import pytest
from data.pictures import encoded, fill, write
from PIL import Image, ImageEnhance

from netwright.data import likeness
from netwright.data.dataset import open_divided, survey
from netwright.data.likeness import Embedder
from netwright.data.listing import Reading
from netwright.errors import NetwrightError


def scene(seed, side=64):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def copy_of(seed, number):
    """Turned or mirrored, resized, brightened and saved again."""
    turned = scene(seed).transpose(number * 2).resize((40 + 8 * number,) * 2)
    return ImageEnhance.Brightness(turned).enhance(1 - 0.1 * number)


def frame_of(seed, number):
    return scene(seed, 96).crop((3 * number, 8, 3 * number + 64, 72))


def write_objects(folder, view, views, objects=30):
    for number in range(objects):
        for each in range(views):
            write(folder / "ab"[number % 2] / f"{number}-{each}.jpg", encoded(view(number, each), "JPEG"))
    return folder


def objects_of(data):
    return np.array([int(name.rpartition("/")[2].partition("-")[0]) for name in data.names])


def assert_groups_are_objects(data, objects):
    assert len(set(zip(objects, data.division.groups, strict=True))) == len(set(objects))
    assert len(set(data.division.groups)) == len(set(objects))
    assert len(set(zip(objects, data.division.splits, strict=True))) == len(set(objects))
    assert not len(data.division.familiar)


@pytest.mark.parametrize(("view", "views"), [(copy_of, 4), (frame_of, 10)])
def test_copies_and_frames_stay_together_without_a_network(tmp_path, view, views):
    data = open_divided(write_objects(tmp_path, view, views))
    assert_groups_are_objects(data, objects_of(data))
    assert f"{30 * views} images were grouped as copies or video frames, at most {views}" in data.describe()


def test_too_many_images_to_compare_at_once_are_grouped_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(likeness, "THUMBNAIL_BLOCK", 48)
    data = open_divided(write_objects(tmp_path, copy_of, 4, objects=60))
    assert_groups_are_objects(data, objects_of(data))


@pytest.mark.parametrize("block", [80, 1000])
def test_features_group_views_that_share_no_pixels_also_across_classes(tmp_path, monkeypatch, block):
    monkeypatch.setattr(likeness, "FEATURE_BLOCK", block)
    generator, objects = np.random.default_rng(0), np.arange(80).repeat(3)
    pixels, looks = generator.integers(0, 256, (240, 8, 8, 3), np.uint8), generator.normal(size=(80, 200))
    pixels[:, 0, 0, 0] = objects
    np.savez(tmp_path / "views.npz", x=pixels, y=np.arange(240) % 2)
    embedder = Embedder(
        "made-up", 200, lambda x: looks[x[:, 0, 0, 0]] + generator.normal(0, 0.5, (len(x), 200))
    )
    assert_groups_are_objects(open_divided(tmp_path / "views.npz", embedder=embedder), objects)


def test_a_fixed_cameras_view_makes_no_images_alike(tmp_path):
    pixels = np.stack(
        [np.asarray(scene(0)) * 0.9 + np.asarray(scene(number + 1)) * 0.1 for number in range(60)]
    )
    np.savez(tmp_path / "belt.npz", x=pixels.astype(np.uint8), y=np.arange(60) % 2)
    assert len(set(open_divided(tmp_path / "belt.npz").division.groups)) == 60


def test_a_class_of_one_object_is_cut_and_the_leak_is_named(tmp_path):
    write_objects(tmp_path, copy_of, 4)
    for number in range(20):
        write(tmp_path / "c" / f"99-{number}.jpg", encoded(scene(99), "JPEG", quality=60 + number))
    data = open_divided(tmp_path)
    assert {data.classes[label] for label in data.labels[data.division.familiar]} == {"c"}
    assert set(data.division.splits[data.labels == 2]) == {0, 1, 2}
    assert "Some classes have too few objects" in data.describe()


def test_given_splits_that_share_objects_are_kept_and_named(tmp_path):
    write_objects(tmp_path / "train", copy_of, 2)
    for name, seed in ("a/seen.jpg", 0), ("a/new.jpg", 100), ("b/new.jpg", 101):
        write(tmp_path / "test" / name, encoded(copy_of(seed, 3), "JPEG"))
    data = open_divided(tmp_path)
    assert [data.names[row] for row in data.division.familiar] == [f"{tmp_path}/test/a/seen.jpg"]
    assert "The given splits are kept: 1 of the 3 test images" in data.describe()


def test_a_test_image_like_a_drawn_validation_image_is_familiar_too(tmp_path):
    write_objects(tmp_path / "train", copy_of, 1)
    write_objects(tmp_path / "test", lambda seed, _: copy_of(seed, 1), 1)
    data = open_divided(tmp_path)
    assert data.division.familiar.tolist() == data.test.tolist()


def test_the_users_groups_are_never_cut_and_survive_in_the_split_file(tmp_path):
    fill(tmp_path, {"images": 60})
    rows = [f"images/{number:03}.png,{'ab'[number % 3 == 0]},P{number // 5}" for number in range(60)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,patient_id", *rows]))
    data = open_divided(tmp_path / "labels.csv")
    assert_groups_are_objects(data, np.arange(60) // 5)
    data.write_splits(tmp_path / "again.csv")
    again = open_divided(tmp_path / "again.csv", seed=1)
    assert {each["path"]: each["split"] for group in again.summary()["groups"] for each in group} == {
        each["path"]: each["split"] for group in data.summary()["groups"] for each in group
    }
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,patient_id", *rows[:10]]))
    with pytest.raises(NetwrightError, match="too few groups in patient_id"):
        open_divided(survey(tmp_path / "labels.csv", Reading(group_column="patient_id")))
