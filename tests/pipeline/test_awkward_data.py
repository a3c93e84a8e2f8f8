import numpy as np
from photos import QUICK, write_photos

import netwright as nw


def test_two_classes_at_fifty_to_one_with_a_third_that_is_unreadable(tmp_path):
    data = write_photos(tmp_path / "data", 150)
    for number in range(3, 150):
        (data / "disc" / f"{number}.png").unlink()
    for path in (data / "ring").iterdir():
        path.write_text("<html>Not found</html>")
    for name, options in ("carved", QUICK), ("wired", {"method": "renas", "max_madds": "300k", "epochs": 2}):
        result = nw.search(data, out=tmp_path / name, seed=np.int64(1), **options)
        assert result.classes == ["bar", "disc"] and result.test_accuracy > 0.9
        assert nw.load(result).architecture.classes == 2


def test_a_thousand_and_one_classes_of_three_images(tmp_path):
    generator = np.random.default_rng(0)
    patterns = generator.integers(0, 250, (1001, 4, 4, 3)).repeat(3, 0).repeat(4, 1).repeat(4, 2)
    images = (patterns + generator.integers(0, 5, patterns.shape)).astype(np.uint8)
    np.savez(tmp_path / "data.npz", x=images, y=np.arange(1001).repeat(3))
    options = QUICK | {"max_madds": "2.5M", "evaluations": 2}
    result = nw.search(tmp_path / "data.npz", out=tmp_path / "run", **options)
    assert len(result.classes) == 1001 and result.madds <= 2_500_000
    assert result.test_accuracy > 0.05  # fifty times chance
