"""What users stored with each release, which must go on working. Never edit the files in a release's folder."""

from pathlib import Path

import pytest

FIRST, SECOND = RELEASES = Path(__file__).with_name("7d1894e"), Path(__file__).with_name("5a8076b")
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
