"""moto on loopback, in a network that has nothing else."""

import contextlib
import ctypes
import fcntl
import functools
import http.client
import importlib.util
import json
import os
import socket
import struct
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
from opentofu import NO_CLOUD

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1
ENDPOINT = urlsplit(NO_CLOUD["AWS_ENDPOINT_URL"])
IMAGE = {
    "ami_id": "ami-0123456789abcdef0",
    "name": "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) 20250101",
    "owner_id": "111111111111",
    "root_device_name": "/dev/sda1",
    "root_device_type": "ebs",
}
# moto computes a wrong signature for a listing whose prefix has a slash. The tests need only its check of policies.
SERVER = """
import moto.iam.access_control, moto.server
moto.iam.access_control.IAMRequestBase.check_signature = lambda self: None
moto.server.main()
"""


@contextlib.contextmanager
def only_loopback():
    """Moves this thread, and so all that it starts, to a new network namespace."""
    libc = ctypes.CDLL(None)
    with contextlib.ExitStack() as stack:
        host = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        stack.callback(os.close, host)
        if libc.unshare(CLONE_NEWNET):
            pytest.skip("the mock cloud needs the right to make a network namespace")
        stack.callback(libc.setns, host, CLONE_NEWNET)
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
        yield


class Cloud:
    def __init__(self):
        import boto3

        self.client = functools.partial(boto3.Session().client, endpoint_url=ENDPOINT.geturl())
        self.ec2, self.s3, self.iam, self.sts = map(self.client, ("ec2", "s3", "iam", "sts"))
        self.scheduler = self.client("scheduler")

    def machines(self):
        """Those that were ever started."""
        return [one for group in self.ec2.describe_instances()["Reservations"] for one in group["Instances"]]

    def read(self, bucket, prefix):
        """The objects under a prefix, by the rest of their keys."""
        keys = [item["Key"] for item in self.s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])]
        return {key.removeprefix(prefix): self.s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}

    @contextlib.contextmanager
    def enforcing_policies(self):
        def free_calls(count):
            with contextlib.closing(http.client.HTTPConnection(ENDPOINT.netloc)) as server:
                server.request("POST", "/moto-api/reset-auth", count, {"Content-Type": "text/plain"})
                assert server.getresponse().status == 200

        free_calls("0")
        try:
            yield
        finally:
            free_calls("inf")


@contextlib.contextmanager
def mock_cloud(scratch):
    for name in ("moto", "flask", "flask_cors"):
        if not importlib.util.find_spec(name):
            pytest.skip(f"there is no {name}")
    (scratch / "images.json").write_text(json.dumps([IMAGE]))
    command = [sys.executable, "-c", SERVER, "--host", ENDPOINT.hostname, "--port", str(ENDPOINT.port)]
    env = NO_CLOUD | {"MOTO_AMIS_PATH": str(scratch / "images.json")}
    with only_loopback(), pytest.MonkeyPatch.context() as patch, (scratch / "moto.log").open("w") as log:
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            patch.delenv(name)
        for name, value in (NO_CLOUD | {"HOME": str(scratch)}).items():
            patch.setenv(name, value)
        with subprocess.Popen(command, env=env, stdout=log, stderr=log) as server:
            try:
                while "Running on" not in (scratch / "moto.log").read_text():
                    assert server.poll() is None, (scratch / "moto.log").read_text()
                    time.sleep(0.1)
                yield Cloud()
            finally:
                server.kill()
