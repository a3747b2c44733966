"""The chart's optional store of shared rate limits."""

import os
import subprocess
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from chart import objects


class Store(unittest.TestCase):
    """The store and the settings that name it."""

    def test_is_named_by_the_settings_and_has_their_password(self) -> None:
        """The replicas find its Service and its Secret, and its Service selects only its pod."""
        found = objects("--namespace=edge", rateLimitStore={"enabled": True})
        only = "--show-only=templates/rate-limit-store.yaml"
        service = objects(only, rateLimitStore={"enabled": True})["Service"]
        settings, pod = found["ConfigMap"]["data"], found["Deployment"]["spec"]["template"]
        url = f"redis://{service['metadata']['name']}.edge.svc"
        self.assertEqual(settings["global-rate-limit-store"], url)
        secret = pod["spec"]["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]
        self.assertEqual(settings["global-rate-limit-store-secret"], secret["name"])
        self.assertEqual(found["Secret"]["metadata"]["name"], secret["name"])
        self.assertIn(secret["key"], found["Secret"]["data"])
        self.assertEqual(service["spec"]["selector"], pod["metadata"]["labels"])
        replicas = found["DaemonSet"]["spec"]["selector"]["matchLabels"]
        self.assertFalse(replicas.items() <= pod["metadata"]["labels"].items())

    def test_gets_the_password_as_the_replicas_read_it(self) -> None:
        """It loses the newline of a file, and nothing else."""
        pod = objects(rateLimitStore={"enabled": True})["Deployment"]["spec"]["template"]["spec"]
        command = [*pod["containers"][0]["command"], *pod["containers"][0]["args"]]
        with TemporaryDirectory() as folder:
            server = Path(folder, "valkey-server")
            server.write_text("#!/bin/sh\nprintf '<%s>' \"$@\"\n")
            server.chmod(0o700)
            environment = {"PATH": f"{folder}:{os.defpath}", "PASSWORD": 'a  "$b`*\\\r\n'}
            arguments = subprocess.check_output(command, env=environment, text=True)
        self.assertIn('<--requirepass><a  "$b`*\\><--save><>', arguments)

    def test_takes_an_existing_secret(self) -> None:
        """The chart then makes none."""
        found = objects(rateLimitStore={"enabled": True, "secretName": "mine"})
        self.assertNotIn("Secret", found)
        self.assertEqual(found["ConfigMap"]["data"]["global-rate-limit-store-secret"], "mine")
