"""The real dbus-daemon and systemd-logind, on a bus of their own inside a Machine.

Run as a program, this file stands in for systemd itself. It only notes that logind has told it to
shut the machine down.
"""

import os
import signal
import sys
from pathlib import Path

LOGIND = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"
SYSTEMD, MANAGER = "org.freedesktop.systemd1", "org.freedesktop.systemd1.Manager"
JOB = "/org/freedesktop/systemd1/job/1"
BUS = """<busconfig><listen>{address}</listen><auth>EXTERNAL</auth><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""
# It shares the consoles and the shared memory of the real machine, and must leave them alone.
SETTINGS = """[Login]
NAutoVTs=0
ReserveVT=0
RemoveIPC=no
InhibitDelayMaxSec={delay}
"""


class Logind:
    """Programs reach it with `address` as DBUS_SYSTEM_BUS_ADDRESS. It ends with its machine."""

    def __init__(self, machine, delay):
        self.machine, self.address = machine, f"unix:path={machine.folder}/bus"
        self._mark = machine.folder / "shut-down"
        (machine.folder / "bus.conf").write_text(BUS.format(address=self.address))
        folder = "/run/systemd/logind.conf.d"
        machine.sh(f"mkdir -p {folder}; echo '{SETTINGS.format(delay=delay)}' >{folder}/z-lab.conf")

    def start(self):
        folder, on_bus = self.machine.folder, ["env", f"DBUS_SYSTEM_BUS_ADDRESS={self.address}"]
        self.machine.start("bus", "dbus-daemon", "--nofork", f"--config-file={folder}/bus.conf")
        self._await(f"busctl --address={self.address} list")
        self.machine.start("systemd", sys.executable, "-P", __file__, self.address, self._mark)
        self._await(f"busctl --address={self.address} status {SYSTEMD}")
        self.machine.start(
            "logind", *on_bus, "SYSTEMD_LOG_TARGET=console", "/lib/systemd/systemd-logind"
        )
        self._await(f"busctl --address={self.address} call {LOGIND} ListInhibitors")
        return self

    def _await(self, command):
        self.machine.sh(f"timeout 60 sh -c 'until {command} >/dev/null 2>&1; do sleep 0.2; done'")

    def busctl(self, words):
        return self.machine.sh(f"busctl --address={self.address} {words}").strip()

    def delay(self):
        return int(self.busctl(f"get-property {LOGIND} InhibitDelayMaxUSec").split()[1]) / 1e6

    def is_held(self):
        return '"delay"' in self.busctl(f"call {LOGIND} ListInhibitors")

    def begin_shutdown(self):
        self.busctl(f"call {LOGIND} Reboot b false")

    def has_gone_on(self):
        return self._mark.exists()

    def call_off(self):
        """Once it has gone on."""
        self._mark.unlink()
        self.busctl(f"call {SYSTEMD} {JOB} {SYSTEMD}.Job Cancel")


def play_systemd(address, mark):
    import dbus.mainloop.glib
    import dbus.service
    from gi.repository import GLib

    bus = dbus.bus.BusConnection(address, mainloop=dbus.mainloop.glib.DBusGMainLoop())

    class Systemd(dbus.service.FallbackObject):
        @dbus.service.method(dbus.PROPERTIES_IFACE, "ss", "v")
        def Get(self, interface, name):
            return "loaded"

        @dbus.service.method(MANAGER)
        def Subscribe(self):
            pass

        @dbus.service.method(MANAGER, "ssi")
        def KillUnit(self, unit, whom, number):
            assert (unit, number) == ("systemd-logind.service", signal.SIGHUP)
            ask = bus.get_object("org.freedesktop.DBus", "/org/freedesktop/DBus")
            os.kill(ask.GetConnectionUnixProcessID("org.freedesktop.login1"), number)

        @dbus.service.method(MANAGER, "ss", "o")
        def StartUnit(self, unit, mode):
            if unit == "reboot.target":
                Path(mark).touch()
            return JOB

        @dbus.service.method(f"{SYSTEMD}.Job")
        def Cancel(self):
            self.JobRemoved(1, JOB, "reboot.target", "canceled")

        @dbus.service.signal(MANAGER, "uoss")
        def JobRemoved(self, number, job, unit, result):
            pass

    Systemd(bus, "/org/freedesktop/systemd1")
    bus.request_name(SYSTEMD)
    GLib.MainLoop().run()


if __name__ == "__main__":
    play_systemd(*sys.argv[1:])
