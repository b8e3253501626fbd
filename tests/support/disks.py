"""A small file system of a test's own."""

import shutil
import subprocess
from pathlib import Path

from .processes import Process, need


class Disk:
    """It is mounted in another process's namespace, and reached through that process."""

    def __init__(self, mount_point):
        need(subprocess.run("unshare -rm mount -t tmpfs disk /tmp", shell=True).returncode == 0, "mount namespaces")
        mount_point.mkdir()
        script = """
            mount -t tmpfs -o size=4m disk "$0" && mkdir "$0/data" && echo mounted
            until [ -e "$0.lock" ]; do sleep 0.05; done
            mount -o remount,ro "$0" && echo locked && exec sleep 600
        """
        self._holder, self._mount_point = Process("unshare", "-rm", "sh", "-c", script, mount_point), mount_point
        self._holder.expect("mounted")
        self.folder = Path(f"/proc/{self._holder.pid}/root{mount_point}/data")
        self._filler = self.folder.with_name("filler")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.close()

    def fill(self, room=0):
        self._filler.write_bytes(bytes(shutil.disk_usage(self.folder).free - room))

    def empty(self):
        self._filler.unlink()

    def make_read_only(self):
        self._mount_point.with_suffix(".lock").touch()
        self._holder.expect("locked")
