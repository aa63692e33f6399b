"""Pods that serve, and clients for them. The lab's node reaches pods and Services directly."""

import http.client

from . import make


def serving_pod(name, app=None, **spec):
    """Answers HTTP on port 8080 with its name."""
    script = f"printf {name} >/tmp/index.html; exec httpd -f -p 8080 -h /tmp"
    return make.pod(name, script, labels={"app": app or name}, **spec)


def web_service(**spec):
    """Leads from port 80 to the serving pod `web`."""
    ports = [{"name": "http", "port": 80, "targetPort": 8080}]
    return make.service("web", **({"ports": ports} | spec))


def fetch(address, port=80):
    """The front page, or None if nothing answers."""
    connection = http.client.HTTPConnection(address, port, timeout=2)
    try:
        connection.request("GET", "/")
        return connection.getresponse().read().decode()
    except OSError:
        return None
    finally:
        connection.close()
