"""The admission policy that confines the pods' right to write Services."""

import json
import unittest

from commands import eventually
from node import kubectl
from test_chart import install

RELEASE = "confined"
AS_THE_PODS = f"--as=system:serviceaccount:{RELEASE}:{RELEASE}-hawsepipe"
REFUSED = "denied request: hawsepipe may"
LABELS = {
    "Service": {"app.kubernetes.io/managed-by": "hawsepipe"},
    "EndpointSlice": {"endpointslice.kubernetes.io/managed-by": "hawsepipe.io"},
}


def manifest(kind: str, name: str, *, labelled: bool = True, **spec: object) -> str:
    """Write a Service without a selector, or an empty EndpointSlice."""
    metadata = {"name": name, "namespace": RELEASE} | ({"labels": LABELS[kind]} if labelled else {})
    rest: dict[str, object] = {"apiVersion": "v1", "spec": {"ports": [{"port": 80}], **spec}}
    if kind == "EndpointSlice":
        rest = {"apiVersion": "discovery.k8s.io/v1", "addressType": "IPv4", "endpoints": []}
    return json.dumps({"kind": kind, "metadata": metadata, **rest})


def apply(text: str, *options: str) -> None:
    """Apply an object on the server, as hawsepipe does."""
    kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", *options, given=text)


def is_enforced() -> bool:
    """Tell whether the API server has loaded the policy."""
    try:
        apply(manifest("Service", "trial", labelled=False), AS_THE_PODS, "--dry-run=server")
    except AssertionError as error:
        return REFUSED in str(error)
    return False


class Policy(unittest.TestCase):
    """Writes by the ServiceAccount of a release that has no pods."""

    def setUp(self) -> None:
        """Install that release."""
        values = {"ingressClass": {"name": RELEASE}, "gateway": {"service": {"type": "ClusterIP"}}}
        install(self, RELEASE, kind="Deployment", replicas=0, **values)
        eventually("the policy is enforced", is_enforced)

    def assert_refused(self, text: str) -> None:
        """Check that the pods may not apply an object."""
        with self.assertRaisesRegex(AssertionError, REFUSED):
            apply(text, AS_THE_PODS)

    def test_only_objects_that_have_and_keep_the_label_are_written(self) -> None:
        """Other users are not confined."""
        for kind in LABELS:
            delete = "delete", kind, f"--namespace={RELEASE}", AS_THE_PODS
            self.assert_refused(manifest(kind, "ours", labelled=False))
            apply(manifest(kind, "ours"), AS_THE_PODS)
            apply(manifest(kind, "ours", ports=[{"port": 81}]), AS_THE_PODS)
            self.assert_refused(manifest(kind, "ours", labelled=False))
            kubectl(*delete, "ours")

            apply(manifest(kind, "theirs", labelled=False))
            self.assert_refused(manifest(kind, "theirs"))
            with self.assertRaisesRegex(AssertionError, REFUSED):
                kubectl(*delete, "theirs")

    def test_a_service_has_no_selector_and_no_foreign_address(self) -> None:
        """The label does not excuse those."""
        self.assert_refused(manifest("Service", "ours", selector={"app": "web"}))
        self.assert_refused(manifest("Service", "ours", externalIPs=["192.0.2.1"]))
        self.assert_refused(manifest("Service", "ours", type="ExternalName", externalName="a.test"))
        apply(manifest("Service", "theirs", selector={"app": "web"}))
        with self.assertRaisesRegex(AssertionError, REFUSED):
            removal = '--patch={"spec": {"selector": null}}'
            kubectl("patch", "service/theirs", f"--namespace={RELEASE}", removal, AS_THE_PODS)
