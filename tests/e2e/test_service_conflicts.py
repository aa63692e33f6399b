"""The API server tries an update again after a conflict, and the host must allocate anew."""

import base64
import json

import pytest

from harness import dig, eventually_equal, lab, make, mocks


def validating_webhook(port):
    authority = base64.b64encode((lab.folder() / "pki/ca.crt").read_bytes()).decode()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"]}
    hook = {
        "name": "conflict.example.com",
        "clientConfig": {"url": f"https://{lab.NODE_IP}:{port}/", "caBundle": authority},
        "rules": [rule | {"operations": ["UPDATE"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind = "ValidatingWebhookConfiguration"
    return make.obj("admissionregistration.k8s.io/v1", kind, "conflict", webhooks=[hook])


@pytest.mark.ci
def test_an_update_that_meets_a_conflict_gets_its_allocations(new_tenant):
    tenant = new_tenant(config={"isolation": {"egress": {"urls": [f"{lab.NODE_IP}/32"]}}})
    ns, reviews, conflicts = tenant.api.new_namespace(), [], []

    def write_in_between(request):
        """Validation comes after the allocation, and before the write."""
        review = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        name, new = dig(review, "request.name"), dig(review, "request.object.spec.type")
        reviews.append(name)
        if new != dig(review, "request.oldObject.spec.type") and name not in conflicts:
            conflicts.append(name)
            ns.patch("service", name, {"metadata": {"labels": {"changed": "yes"}}})
        review["response"] = {"uid": review.pop("request")["uid"], "allowed": True}
        return 200, {"Content-Type": "application/json"}, json.dumps(review).encode()

    def is_reviewed():
        ns.patch("service", "inside", {"metadata": {"labels": {"probe": "yes"}}})
        return bool(reviews)

    ns.create(make.service("inside"))
    ns.create(make.service("outside", type="ExternalName", externalName="example.com"))
    with mocks.serving(write_in_between, tls=True) as port:
        tenant.api.create(validating_webhook(port))
        eventually_equal(is_reviewed, True)
        for name in "inside", "outside":
            spec = {"type": "NodePort", "externalName": None}
            spec = ns.patch("service", name, {"spec": spec})["spec"]
            copy = tenant.host_object("services", ns.namespace, name)
            assert copy["spec"]["clusterIP"] == spec["clusterIP"]
            assert copy["spec"]["ports"][0]["nodePort"] == spec["ports"][0]["nodePort"]
    assert conflicts == ["inside", "outside"]
