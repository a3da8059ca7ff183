"""A fixture that gives each test three brokers of its own. It needs troupe on PATH."""

import json
import subprocess
import urllib.error
import urllib.request

import pytest


class Cluster:
    def __init__(self, addresses):
        self.bootstrap_servers = addresses["bootstrap_servers"]
        self._faults_url = f"http://{addresses['http']}/api/faults"
        # A proxy that the environment names is not for loopback.
        self._http = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fault(self, action, **fields):
        """Causes a fault, such as fault("kill", broker=1), or ends all with fault("heal")."""
        body = json.dumps({"action": action, **fields}).encode()
        request = urllib.request.Request(self._faults_url, body, {"Content-Type": "application/json"})
        try:
            self._http.open(request).close()
        except urllib.error.HTTPError as refusal:
            raise RuntimeError(json.load(refusal)["error"]) from None

    def faults(self):
        """Lists the faults that are in force."""
        with self._http.open(self._faults_url) as response:
            return json.load(response)["faults"]


@pytest.fixture
def cluster():
    command = ["troupe", "dev", "--temp", "--port", "0", "--json", "--exit-with-parent", "--topic", "orders:1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as troupe:
        try:
            # The line comes once the brokers serve and the topic is there.
            line = troupe.stdout.readline()
            assert line, "troupe dev did not start; its stderr says why"
            yield Cluster(json.loads(line))
        finally:
            troupe.terminate()
