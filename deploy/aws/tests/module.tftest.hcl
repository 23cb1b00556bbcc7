# `tofu test` runs these with a mock provider, so they reach no cloud.
mock_provider "aws" {
  mock_data "aws_ssm_parameters_by_path" {
    defaults = { values = [] }
  }
  mock_data "aws_instances" {
    defaults = { ids = [] }
  }
  mock_data "aws_partition" {
    defaults = { partition = "aws" }
  }
  mock_data "aws_caller_identity" {
    defaults = { account_id = "123456789012" }
  }
  mock_data "aws_subnet" {
    defaults = { vpc_id = "vpc-given" }
  }
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::123456789012:role/mock" }
  }
  mock_resource "aws_s3_bucket" {
    defaults = { arn = "arn:aws:s3:::mock" }
  }
}

variables {
  instance_type = "g6.xlarge"
  kernels = {
    "$(reboot)" = { file = "../../kernels/linalg.weft", kernel = "`reboot`", defines = { N = "1; reboot" } }
  }
}

run "bad_values_are_refused" {
  command = plan
  variables {
    kernels = { a = { file = "absent.weft" } }
    run     = 1.5
    ssh     = { key_name = "mine", cidr = "anywhere" }
  }
  expect_failures = [var.kernels, var.run, var.ssh]
}

run "the_limit_must_cover_the_budgets" {
  command = plan
  variables {
    kernels = { a = { file = "../../kernels/linalg.weft", budget_seconds = 3001 } }
  }
  expect_failures = [var.time_limit_minutes]
}

run "the_options_reach_the_machine" {
  command = plan
  variables {
    image_id  = "ami-given"
    subnet_id = "subnet-given"
    ssh       = { key_name = "mine", cidr = "192.0.2.7/32" }
  }
  assert {
    condition     = aws_instance.machine["1"].ami == "ami-given" && aws_security_group.machine.vpc_id == "vpc-given"
    error_message = "The given image or subnet is not used."
  }
  assert {
    condition = [
      for rule in aws_vpc_security_group_ingress_rule.ssh : [rule.from_port, rule.to_port, rule.cidr_ipv4]
    ] == [[22, 22, "192.0.2.7/32"]] && aws_instance.machine["1"].key_name == "mine"
    error_message = "SSH is not open to just the given range and key."
  }
}

run "the_defaults_are_safe" {
  assert {
    condition     = length(aws_vpc_security_group_ingress_rule.ssh) == 0
    error_message = "A port is open."
  }
  assert {
    condition = alltrue([
      aws_instance.machine["1"].root_block_device[0].encrypted,
      aws_instance.machine["1"].root_block_device[0].delete_on_termination,
    ])
    error_message = "The disk is not encrypted, or outlives the machine."
  }
  assert {
    condition     = aws_instance.machine["1"].metadata_options[0].http_tokens == "required"
    error_message = "The machine's credentials can be read without a token."
  }
  assert {
    condition     = aws_instance.machine["1"].instance_initiated_shutdown_behavior == "terminate"
    error_message = "A machine that powers off is kept."
  }
  assert {
    condition     = length(regexall("reboot|linalg", aws_instance.machine["1"].user_data)) == 0
    error_message = "The user's text is in the boot script."
  }
  assert {
    condition = jsondecode(aws_iam_role_policy.machine.policy).Statement == [
      { Effect = "Allow", Action = "s3:ListBucket", Resource = "arn:aws:s3:::mock" },
      { Effect = "Allow", Action = "s3:GetObject", Resource = "arn:aws:s3:::mock/input/*" },
      { Effect = "Allow", Action = "s3:PutObject", Resource = "arn:aws:s3:::mock/results/*" },
    ]
    error_message = "The machine may do more than read its input and write its results."
  }
  assert {
    condition = [for s in jsondecode(aws_iam_role_policy.deadline.policy).Statement : [s.Action, s.Condition]] == [[
      "ec2:TerminateInstances", { StringEquals = { "aws:ResourceTag/Name" = aws_instance.machine["1"].tags.Name } }
    ]]
    error_message = "The deadline's role may do more than terminate this machine."
  }
}
