"""Lists a fleet's instances, perhaps resyncs one, and watches until all are ready.

pip install grpcio grpcio-tools
python3 examples/client.py --namespace default --resync simplest
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

# The stubs are compiled from the .proto files, which are looked up like modules.
sys.path.append(str(Path(__file__).resolve().parent.parent / "proto"))
instance_pb = grpc.protos("fleetward/v1/instance.proto")
fleet_pb, fleet_grpc = grpc.protos_and_services("fleetward/v1/fleet.proto")


class Client:
    """The instances of one namespace, or of all."""

    def __init__(self, channel: grpc.Channel, token: str, namespace: str) -> None:
        self.fleet = fleet_grpc.FleetStub(channel)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        self.namespace = namespace

    def instances(self) -> Iterator[Any]:
        request = instance_pb.ListInstancesRequest(namespace=self.namespace)
        while True:
            page = self.fleet.ListInstances(request, metadata=self.metadata)
            yield from page.instances
            if not page.next_page_token:
                for cluster in page.uncounted_clusters:
                    print(f"{cluster}: not counted")
                return
            request.page_token = page.next_page_token

    def resync(self, name: str) -> Iterator[Any]:
        request = instance_pb.ResyncRequest(
            namespace=self.namespace, name=name, wait=True
        )
        yield from self.fleet.Resync(request, metadata=self.metadata).results

    def wait_until_ready(self) -> None:
        while True:
            try:
                return self._watch()
            except grpc.RpcError as error:
                # A watch that fell behind starts again, from the current state.
                if error.code() != grpc.StatusCode.ABORTED:
                    raise

    def _watch(self) -> None:
        request = fleet_pb.WatchInstancesRequest(namespace=self.namespace)
        unready: set[tuple[str, ...]] = set()
        is_whole = False
        for event in self.fleet.WatchInstances(request, metadata=self.metadata):
            it = event.instance
            key = (it.cluster, it.kind, it.namespace, it.name)
            if event.type in (
                fleet_pb.WATCH_EVENT_TYPE_SYNCED,
                fleet_pb.WATCH_EVENT_TYPE_COVERAGE,
            ):
                is_whole = not event.uncounted_clusters
            exists = event.type == fleet_pb.WATCH_EVENT_TYPE_UPDATED
            if exists and it.state != instance_pb.STATE_READY:
                unready.add(key)
            else:
                unready.discard(key)
            if is_whole and not unready:
                return
        raise ConnectionError("the hub ended the watch")


def connect(hub: str, ca_file: Path | None) -> grpc.Channel:
    if ca_file is None:
        return grpc.insecure_channel(hub)
    return grpc.secure_channel(hub, grpc.ssl_channel_credentials(ca_file.read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description="A small client of Fleetward's API")
    parser.add_argument("--hub", default="127.0.0.1:7400", help="its gRPC address")
    parser.add_argument("--ca-file", type=Path, help="use TLS, and trust this file")
    parser.add_argument("--token-file", type=Path, help="file with a bearer token")
    parser.add_argument("--namespace", default="", help="only this namespace")
    parser.add_argument("--resync", help="resync the instances of this name")
    flags = parser.parse_args()

    token = flags.token_file.read_text().strip() if flags.token_file else ""
    with connect(flags.hub, flags.ca_file) as channel:
        client = Client(channel, token, flags.namespace)
        for it in client.instances():
            print(f"{it.cluster}/{it.name}: {instance_pb.State.Name(it.state)}")
        if flags.resync:
            for result in client.resync(flags.resync):
                outcome = instance_pb.ResyncOutcome.Name(result.outcome)
                print(f"{outcome} with {result.writes} writes")
        client.wait_until_ready()
        print("all ready")


if __name__ == "__main__":
    try:
        main()
    except grpc.RpcError as failure:
        sys.exit(f"error: {failure.code().name}: {failure.details()}")
