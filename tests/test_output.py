import os
import subprocess

from photos import command, write_photos

WINDOWS = os.environ | {"PYTHONIOENCODING": "cp1252"}  # what redirected output gets there


def test_redirected_output_holds_names_in_any_script(tmp_path):
    (write_photos(tmp_path, count=8) / "bar").rename(tmp_path / "猫")
    checked = subprocess.run(command("check", tmp_path), capture_output=True, env=WINDOWS, check=True)
    assert "猫" in checked.stdout.decode()
    refused = subprocess.run(command("cost", "犬.json"), capture_output=True, env=WINDOWS, check=False)
    assert refused.stderr.decode().startswith("Error: Cannot read 犬.json")
