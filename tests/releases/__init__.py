"""What users stored with each release, which must go on working. Never edit the files in a release's folder."""

from pathlib import Path

FIRST, SECOND = RELEASES = Path(__file__).with_name("7d1894e"), Path(__file__).with_name("5a8076b")
