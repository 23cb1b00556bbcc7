"""One rental against moto, from `apply` to `destroy`, with the fresh root for the machine. The tests run in order."""

import base64
import io
import json
import re
import shutil
import tarfile
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from mock_cloud import IMAGE, mock_cloud
from opentofu import NO_CLOUD

ODD = '-it\'s "a" $(touch PWNED) `touch PWNED` ${x} %{y} \\ *é;\n'
SOURCE = "kernel scale(X: f32[N], by: f32) -> (Y: f32[N]) { Y[i] = by * X[i] }\n"
GOOD = {"file": "k.weft", "defines": {"N": 8}, "options": ["--target", "cpu"], "budget_seconds": 0.1}
# The first two names would give the same file.
KERNELS = {
    "../": GOOD | {"defines": {"N": ODD}},
    "_./": GOOD | {"options": []},
    f"z/{ODD}": GOOD
    | {"file": f"{ODD}.weft", "kernel": "scale", "defines": {}, "inputs": {"X": f"{ODD}.npy", "by": 2}},
}
# Debian's CLI is older than AWS_ENDPOINT_URL. The other stand-ins only take notes.
STUBS = {
    "aws": f'exec /usr/bin/aws --endpoint-url {NO_CLOUD["AWS_ENDPOINT_URL"]} "$@"',
    "shutdown": 'echo "$*" >>/shutdowns',
}


def stub(root, name, text):
    (root / f"/usr/local/sbin/{name}").write_text(f"#!/bin/sh\n{text}\n")
    (root / f"/usr/local/sbin/{name}").chmod(0o755)


@pytest.fixture(scope="module")
def machine(image):
    """The root, with what the machine's image has besides, and without Weft."""
    image.run("apt-get", "-qq", "update")
    image.run(
        "apt-get", "-qq", "install", "--no-install-recommends", "awscli", env={"DEBIAN_FRONTEND": "noninteractive"}
    )
    assert not (image / "/usr/sbin/shutdown").exists()
    for name, text in STUBS.items():
        stub(image, name, text)
    (image / "/usr/local/bin/weft").unlink()
    return image


@pytest.fixture(scope="module")
def cloud(machine, tmp_path_factory):
    with mock_cloud(tmp_path_factory.mktemp("moto")) as cloud:
        yield cloud


class Rental:
    def __init__(self, module, cloud, root):
        self.cloud, self.root = cloud, root
        for name in ("k.weft", f"{ODD}.weft"):
            (module.folder / name).write_text(SOURCE)
        np.save(module.folder / f"{ODD}.npy", np.ones(37, np.float32))
        (module.folder / "job.tfvars.json").write_text(json.dumps({"instance_type": "g6.xlarge", "kernels": KERNELS}))
        self.tofu = lambda command, *words, **options: module.run(
            command, "-var-file=job.tfvars.json", *words, **options
        )
        self.before = datetime.now(timezone.utc)
        self.tofu("apply", "-auto-approve")
        self.after = datetime.now(timezone.utc)
        self.bucket = module.state()["outputs"]["bucket"]["value"]
        (self.instance,) = cloud.machines()
        self.id = self.instance["InstanceId"]

    def attribute(self, name):
        return self.cloud.ec2.describe_instance_attribute(InstanceId=self.id, Attribute=name)

    def boot(self, edit=lambda script: script, status=0):
        """Runs the machine's user data with its role's permissions. Gives what it left in the bucket."""
        script = base64.b64decode(self.attribute("userData")["UserData"]["Value"]).decode()
        (self.root / "/user-data").write_text(edit(script))
        (self.root / "/user-data").chmod(0o700)
        (self.root / "/shutdowns").write_text("")
        shutil.rmtree(self.root / "/var/lib/weft", ignore_errors=True)
        profile = self.instance["IamInstanceProfile"]["Arn"].rpartition("/")[2]
        (role,) = self.cloud.iam.get_instance_profile(InstanceProfileName=profile)["InstanceProfile"]["Roles"]
        keys = self.cloud.sts.assume_role(RoleArn=role["Arn"], RoleSessionName="machine")["Credentials"]
        credentials = {
            "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
            "AWS_SESSION_TOKEN": keys["SessionToken"],
        }
        earlier = self.cloud.read(self.bucket, "results/")
        with self.cloud.enforcing_policies():
            self.root.run("/user-data", env=NO_CLOUD | credentials, status=status)
            s3 = self.cloud.client("s3", **{name.lower(): value for name, value in credentials.items()})
            with pytest.raises(s3.exceptions.ClientError, match="AccessDenied"):
                s3.put_object(Bucket=self.bucket, Key="input/1/job.json")
        assert (self.root / "/shutdowns").read_text() == "-P +60\n-P now\n"
        now = self.cloud.read(self.bucket, "results/")
        assert earlier.items() <= now.items()
        left = {key.split("/", 1)[1]: now[key].decode() for key in now.keys() - earlier.keys()}
        assert left["status"] == f"{status}\n"
        return left


@pytest.fixture(scope="module")
def rental(module, cloud, machine):
    with module.one_provider():
        yield Rental(module, cloud, machine)


def test_the_machine_and_the_bucket_are_closed(rental, cloud, module):
    assert rental.instance["ImageId"] == IMAGE["ami_id"]
    (group,) = cloud.ec2.describe_security_groups(
        GroupIds=[group["GroupId"] for group in rental.instance["NetworkInterfaces"][0]["Groups"]]
    )["SecurityGroups"]
    assert group["IpPermissions"] == []
    assert sorted(rule["ToPort"] for rule in group["IpPermissionsEgress"]) == [80, 443]
    assert [volume["Encrypted"] for volume in cloud.ec2.describe_volumes()["Volumes"]] == [True]
    assert all(cloud.s3.get_public_access_block(Bucket=rental.bucket)["PublicAccessBlockConfiguration"].values())
    assert "dummy-" not in json.dumps(module.state())


def test_a_schedule_terminates_the_machine_from_outside(rental, cloud):
    (listed,) = cloud.scheduler.list_schedules()["Schedules"]
    schedule = cloud.scheduler.get_schedule(Name=listed["Name"])
    assert schedule["Target"]["Arn"].endswith(":aws-sdk:ec2:terminateInstances")
    assert json.loads(schedule["Target"]["Input"]) == {"InstanceIds": [rental.id]}
    assert schedule["ScheduleExpressionTimezone"] == "UTC"
    at = datetime.strptime(schedule["ScheduleExpression"], "at(%Y-%m-%dT%H:%M:%S)").replace(tzinfo=timezone.utc)
    assert rental.before <= at - timedelta(minutes=65) <= rental.after


def test_the_boot_script_tunes_and_goes_on_after_a_failure(rental):
    left = rental.boot(status=1)
    summary = json.loads(left["summary.json"])
    bad_size, no_gpu, good = (summary[name] for name in KERNELS)
    assert bad_size["outcome"] == "tune failed with status 2"
    assert json.dumps(f"-DN={ODD}") in left[bad_size["files"] + ".log"]
    assert "NVIDIA driver" in left[no_gpu["files"] + ".log"]
    assert good["outcome"] == "tuned"
    assert all(re.fullmatch(r"kernels/\w[\w.-]*", entry["files"], re.ASCII) for entry in summary.values())
    assert left[good["files"] + ".schedule"].startswith("weft-schedule 2\n")
    timing = json.loads(left[good["files"] + ".json"])
    assert (timing["schedule"], timing["elements"], timing["verified"]) == ("given", 37, True)
    assert rental.root.run("find", "/", "-xdev", "-name", "PWNED").stdout == ""


def with_install_script(rental, text):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo("scripts/install")
        entry.mode, entry.size = 0o755, len(script := f"#!/bin/sh\n{text}\n".encode())
        archive.addfile(entry, io.BytesIO(script))
    rental.cloud.s3.put_object(Bucket=rental.bucket, Key="input/1/weft.tar.gz", Body=packed.getvalue())


def test_a_failed_installation_leaves_its_log(rental):
    with_install_script(rental, "echo no compiler >&2; exit 7")
    assert "no compiler" in rental.boot(status=7)["boot.log"]


def test_a_step_that_hangs_is_stopped_in_time_to_leave_its_log(rental):
    stub(rental.root, "aws", 'case "$*" in */input/*) echo no answer; sleep 600 ;; esac\n' + STUBS["aws"])
    left = rental.boot(lambda script: script.replace("upload_seconds=120", "upload_seconds=3597"), status=124)
    assert "no answer\ntimeout: sending signal TERM" in left["boot.log"]


def test_a_second_apply_starts_no_machine(rental, cloud, module):
    cloud.ec2.terminate_instances(InstanceIds=[rental.id])
    rental.tofu("apply", "-auto-approve")
    assert len(cloud.machines()) == 1
    assert "-var run=2" in module.state()["outputs"]["status"]["value"]


def test_another_run_starts_one(rental, cloud):
    rental.tofu("apply", "-auto-approve", "-var=run=2")
    assert sorted(machine["State"]["Name"] for machine in cloud.machines()) == ["running", "terminated"]


def test_a_later_apply_leaves_that_machine_and_its_deadline_alone(rental):
    rental.tofu("plan", "-detailed-exitcode", "-var=instance_type=p5.4xlarge", "-var=time_limit_minutes=90")


def test_destroy_stops_the_machine_and_spares_the_results(rental, cloud):
    results = cloud.read(rental.bucket, "results/")
    assert "BucketNotEmpty" in rental.tofu("destroy", "-auto-approve", status=1).stderr
    assert {machine["State"]["Name"] for machine in cloud.machines()} == {"terminated"}
    assert results and cloud.read(rental.bucket, "") == {f"results/{key}": text for key, text in results.items()}
    assert all(cloud.s3.get_public_access_block(Bucket=rental.bucket)["PublicAccessBlockConfiguration"].values())


def test_destroy_leaves_nothing_once_they_are_fetched(rental, cloud, module):
    rental.root.run("aws", "s3", "mv", "--recursive", f"s3://{rental.bucket}/results/", "/results", env=NO_CLOUD)
    assert list((rental.root / "/results").glob("1-*/kernels/*.schedule"))
    rental.tofu("destroy", "-auto-approve")
    assert module.state()["resources"] == []
    assert cloud.s3.list_buckets()["Buckets"] == cloud.iam.list_roles()["Roles"] == []
    assert not list(module.folder.glob("*.tar.gz"))
