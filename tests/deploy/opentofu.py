"""A copy of the module in a copy of the checkout, with an OpenTofu that knows no registry and no real cloud."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from fresh_root import CHECKOUT, copy_context, run, tool

NO_CLOUD = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:5555",
    "AWS_ENDPOINT_URL_S3_CONTROL": "http://s3-control.localhost",
    "AWS_ACCESS_KEY_ID": "dummy-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_DEFAULT_REGION": "eu-west-1",
}
# S3 Control puts the account's number before the endpoint's host. No resolver knows that name, so moto is its proxy.
PROVIDER = f"""
provider "aws" {{
  skip_metadata_api_check = true
  s3_use_path_style       = true
  max_retries             = 1
  http_proxy              = "{NO_CLOUD["AWS_ENDPOINT_URL"]}"
  https_proxy             = "{NO_CLOUD["AWS_ENDPOINT_URL"]}"
}}
"""


class Module:
    def __init__(self, scratch):
        self.tofu = Path(tool("tofu"))
        # This is where conda-forge's terraform-provider-aws puts it.
        providers = list(self.tofu.parents[1].glob("plugins/*/hashicorp/aws"))
        if not providers:
            pytest.skip("there is no terraform-provider-aws beside tofu")
        self.checkout = scratch / "check out"
        self.folder = self.checkout / "deploy" / "aws"
        copy_context(self.checkout)
        shutil.copy(CHECKOUT / ".dockerignore", self.checkout)
        # What a user has applied in the checkout, with its state and variables, stays there.
        for pattern in ("*.tf", "*.sh", "*.py", "tests/*.hcl"):
            for file in (CHECKOUT / "deploy" / "aws").glob(pattern):
                copy = self.checkout / file.relative_to(CHECKOUT)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)
        (self.folder / "provider.tf").write_text(PROVIDER)

        mirror = scratch / "mirror"
        (scratch / ".tofurc").write_text(f'provider_installation {{\n filesystem_mirror {{ path = "{mirror}" }}\n}}')
        self.env = NO_CLOUD | {"PATH": os.environ["PATH"], "HOME": str(scratch), "GOGC": "300", "GOMAXPROCS": "1"}
        address = mirror / re.search(r"provider\[(\S+/aws)\]", self.run("providers").stdout)[1]
        address.parent.mkdir(parents=True)
        run("cp", "--recursive", "--symbolic-link", providers[0], address)
        self.run("init")

    @contextlib.contextmanager
    def one_provider(self):
        """Lets commands share one process of the provider, as each of its starts takes seconds."""
        (binary,) = self.folder.glob(".terraform/providers/*/hashicorp/aws/*/*/terraform-provider-aws*")
        options = {"cwd": self.folder, "env": self.env, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([binary, "-debug"], text=True, **options) as provider:
            try:
                line = next(line for line in provider.stdout if "TF_REATTACH_PROVIDERS=" in line)
                (reattach,) = json.loads(line.split("'")[1]).values()
                self.env["TF_REATTACH_PROVIDERS"] = json.dumps({"hashicorp/aws": reattach})
                yield self
            finally:
                self.env.pop("TF_REATTACH_PROVIDERS", None)
                provider.kill()

    def run(self, command, *words, status=0):
        return run(self.tofu, command, "-no-color", *words, cwd=self.folder, env=self.env, status=status)

    def state(self):
        return json.loads((self.folder / "terraform.tfstate").read_text())
