# One GPU machine that tunes kernels and terminates itself. See docs/cloud.md.
terraform {
  required_version = ">= 1.9"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

# A name that is fixed at the first apply. Unlike a random one it is known while planning, which `runs` needs.
resource "terraform_data" "name" {
  input = "weft-${substr(sha256(jsonencode([plantimestamp(), path.cwd, var.instance_type, var.kernels])), 0, 12)}"

  lifecycle {
    ignore_changes = [input]
  }
}

# OpenTofu would replace a machine that has terminated itself, at every apply. So the number of the last run that
# started is recorded, and that run keeps its resources only while its machine lives.
resource "aws_ssm_parameter" "started" {
  name           = "/${local.name}/started"
  type           = "String"
  insecure_value = local.run
  depends_on     = [aws_instance.machine]
}

data "aws_ssm_parameters_by_path" "started" {
  path            = "/${local.name}"
  with_decryption = false
}

data "aws_instances" "alive" {
  instance_tags        = { Name = local.name, Run = local.run }
  instance_state_names = ["pending", "running", "stopping", "stopped"]
}

locals {
  name    = terraform_data.name.input
  started = max(0, nonsensitive(data.aws_ssm_parameters_by_path.started.values)...)
  run     = max(var.run, local.started)
  ended   = local.run == local.started && length(data.aws_instances.alive.ids) == 0
  runs    = toset(local.ended ? [] : [tostring(local.run)])
}
