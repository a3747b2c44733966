"""What the archive holds."""

import gzip
import json
import os
import sys
import tarfile
import unittest

MAX_BYTES = 40_000_000


class Image(unittest.TestCase):
    """The image that the Dockerfile builds."""

    def test_is_small_even_unpacked(self) -> None:
        """Its layers come to less than 40 MB."""
        with tarfile.open(os.environ["HAWSEPIPE_IMAGE"]) as archive:

            def read(name: str) -> bytes:
                file = archive.extractfile(name.replace("sha256:", "blobs/sha256/"))
                assert file
                return file.read()

            manifest = json.loads(read(json.loads(read("index.json"))["manifests"][0]["digest"]))
            layers = [read(layer["digest"]) for layer in manifest["layers"]]
        size = sum(len(gzip.decompress(layer)) for layer in layers)
        print(f"{size} bytes, {sum(map(len, layers))} packed", end=" ... ", file=sys.stderr)
        self.assertLess(size, MAX_BYTES)
