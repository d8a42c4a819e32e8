"""A stand-in for the LeaderWorkerSet controller, as far as it names and labels pods."""

import copy

from tests.helm.chart import Object
from tests.helm.control_plane import Namespace

PREFIX = "leaderworkerset.sigs.k8s.io"


def _pod(owner: Object, group: int, index: int) -> Object:
    name, namespace = owner["metadata"]["name"], owner["metadata"]["namespace"]
    template = owner["spec"]["leaderWorkerTemplate"]
    leader = f"{name}-{group}"
    own_name = f"{leader}-{index}" if index else leader
    pod: Object = copy.deepcopy(template["workerTemplate"])
    pod["metadata"]["name"] = own_name
    labels = {"name": name, "group-index": group, "worker-index": index}
    pod["metadata"]["labels"] |= {f"{PREFIX}/{key}": str(value) for key, value in labels.items()}
    pod["spec"] |= {"hostname": own_name, "subdomain": name}
    for claim in template.get("volumeClaimTemplates", []):
        volume = claim["metadata"]["name"]
        source = {"claimName": f"{volume}-{own_name}"}
        pod["spec"]["volumes"].append({"name": volume, "persistentVolumeClaim": source})
    variables = {
        "LWS_LEADER_ADDRESS": f"{leader}.{name}.{namespace}",
        "LWS_GROUP_SIZE": template["size"],
        "LWS_WORKER_INDEX": index,
    }
    environment = pod["spec"]["containers"][0]["env"]
    environment += [{"name": key, "value": str(value)} for key, value in variables.items()]
    return pod


def expand_leader_worker_sets(namespace: Namespace) -> None:
    """Creates the headless Service and the pods of each."""
    for owner in namespace.all("leaderworkersets"):
        name, spec = owner["metadata"]["name"], owner["spec"]
        service = {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {f"{PREFIX}/name": name},
        }
        namespace.call("POST", "services", {"metadata": {"name": name}, "spec": service})
        for group in range(spec["replicas"]):
            for index in range(spec["leaderWorkerTemplate"]["size"]):
                namespace.call("POST", "pods?fieldValidation=Strict", _pod(owner, group, index))
