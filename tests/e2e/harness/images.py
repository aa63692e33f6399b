"""The images of a tenant's pod, in the lab host."""

import functools
import hashlib
import subprocess
import tempfile
from pathlib import Path

from . import lab


def _run(*command):
    return subprocess.check_output(command, text=True)


@functools.cache
def release():
    """The release build, up to date. The image is never of a sanitizer build: what is to be
    tested is that the program that ships needs no more than the libraries that ship with it."""
    _run("flock", lab.ROOT, "make", "-s", "-C", lab.ROOT)
    return lab.ROOT / "build/sublet"


def _load(name, pack, *aliases):
    """`pack(archive)` is called only if the host lacks the image."""
    with lab.exclusive("image-" + name.split("/")[-1]):
        if name not in lab.ctr_images("list", "-q").split():
            with tempfile.TemporaryDirectory() as folder:
                archive = Path(folder, "image.tar")
                pack(archive)
                lab.ctr_images("import", archive)
            lab.ctr_images("tag", "--force", name, *aliases)
    return name


class PodImages:
    @functools.cached_property
    def sublet(self):
        """The name of an image of the release build."""
        script = lab.ROOT / "scripts/image"
        digest = hashlib.sha256(release().read_bytes() + script.read_bytes()).hexdigest()
        name, version = f"lab.local/sublet:{digest[:12]}", _run(release(), "version").split()[1]
        aliases = [f"{registry}/sublet:{version}" for registry in ("lab.local", "localhost")]
        return _load(name, lambda archive: _run(script, release(), archive, name), *aliases)

    @staticmethod
    def apiserver(version=lab.NEWEST, program="kube-apiserver"):
        """The name of the stand-in for that version's image. It also has the official name."""
        tag = f"{program}:v{lab.kube_bin(version).parent.name}"
        return _load(
            f"lab.local/{tag}",
            lambda archive: _run(lab.ROOT / "lab/apiserver-image", version, archive, program),
            f"registry.k8s.io/{tag}",
        )

    def scheduler(self, version=lab.NEWEST):
        return self.apiserver(version, "kube-scheduler")
