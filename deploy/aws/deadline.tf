# The second guard of the time limit. It acts from outside, so it holds if the machine hangs, reboots or never boots.
locals {
  grace_minutes = 5 # The machine's own limit starts only when it has booted.
}

data "aws_caller_identity" "current" {}

data "aws_partition" "current" {}

resource "aws_iam_role" "deadline" {
  name = "${local.name}-deadline"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "scheduler.amazonaws.com" }
      Condition = { StringEquals = { "aws:SourceAccount" = data.aws_caller_identity.current.account_id } }
    }]
  })
}

# The tag names the machine, so that the permission can exist before the machine does.
resource "aws_iam_role_policy" "deadline" {
  name = "terminate"
  role = aws_iam_role.deadline.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "ec2:TerminateInstances"
      Resource  = "arn:${data.aws_partition.current.partition}:ec2:*:${data.aws_caller_identity.current.account_id}:instance/*"
      Condition = { StringEquals = { "aws:ResourceTag/Name" = local.name } }
    }]
  })
}

resource "aws_scheduler_schedule" "deadline" {
  for_each = local.runs
  name     = "${local.name}-${each.key}"
  schedule_expression = formatdate(
    "'at('YYYY-MM-DD'T'hh:mm:ss')'", timeadd(timestamp(), "${var.time_limit_minutes + local.grace_minutes}m")
  )
  schedule_expression_timezone = "UTC"

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = "arn:${data.aws_partition.current.partition}:scheduler:::aws-sdk:ec2:terminateInstances"
    role_arn = aws_iam_role.deadline.arn
    input    = jsonencode({ InstanceIds = [aws_instance.machine[each.key].id] })
  }

  # A later apply does not put the deadline off.
  lifecycle {
    ignore_changes       = [schedule_expression]
    replace_triggered_by = [aws_instance.machine[each.key].id]
  }
}
