data "aws_ami" "nvidia" {
  count       = var.image_id == null ? 1 : 0
  owners      = ["amazon"]
  most_recent = true

  filter {
    name   = "name"
    values = ["Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) ????????"]
  }
}

data "aws_subnet" "given" {
  count = var.subnet_id == null ? 0 : 1
  id    = var.subnet_id
}

resource "aws_security_group" "machine" {
  name        = local.name
  description = "Weft: S3 and package mirrors"
  vpc_id      = one(data.aws_subnet.given[*].vpc_id)
}

resource "aws_vpc_security_group_egress_rule" "web" {
  for_each          = { http = 80, https = 443 }
  security_group_id = aws_security_group.machine.id
  ip_protocol       = "tcp"
  from_port         = each.value
  to_port           = each.value
  cidr_ipv4         = "0.0.0.0/0"
}

resource "aws_vpc_security_group_ingress_rule" "ssh" {
  count             = var.ssh == null ? 0 : 1
  security_group_id = aws_security_group.machine.id
  ip_protocol       = "tcp"
  from_port         = 22
  to_port           = 22
  cidr_ipv4         = var.ssh.cidr
}

resource "aws_iam_role" "machine" {
  name = "${local.name}-machine"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "machine" {
  name = "bucket"
  role = aws_iam_role.machine.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = "s3:ListBucket", Resource = aws_s3_bucket.this.arn },
      { Effect = "Allow", Action = "s3:GetObject", Resource = "${aws_s3_bucket.this.arn}/input/*" },
      { Effect = "Allow", Action = "s3:PutObject", Resource = "${aws_s3_bucket.this.arn}/results/*" },
    ]
  })
}

resource "aws_iam_instance_profile" "machine" {
  name = local.name
  role = aws_iam_role.machine.name
}

resource "aws_instance" "machine" {
  for_each                             = local.runs
  ami                                  = coalesce(var.image_id, one(data.aws_ami.nvidia[*].id))
  instance_type                        = var.instance_type
  subnet_id                            = var.subnet_id
  vpc_security_group_ids               = [aws_security_group.machine.id]
  key_name                             = var.ssh == null ? null : var.ssh.key_name
  iam_instance_profile                 = aws_iam_instance_profile.machine.name
  instance_initiated_shutdown_behavior = "terminate"
  tags                                 = { Name = local.name, Run = each.key }

  # These are numbers and names that AWS or this module chose. The user's text travels in job.json.
  user_data = <<-EOT
    #!/bin/sh
    region=${aws_s3_bucket.this.region}
    bucket=${aws_s3_bucket.this.bucket}
    run=${each.key}
    limit_minutes=${var.time_limit_minutes}
    ${file("${path.module}/boot.sh")}
  EOT

  root_block_device {
    encrypted             = true
    delete_on_termination = true
    volume_type           = "gp3"
    volume_size           = var.disk_gb
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  # A newer image or an edited variable must neither restart the machine nor start another.
  lifecycle {
    ignore_changes = all
  }

  depends_on = [
    aws_s3_object.job,
    aws_iam_role_policy.machine,
    aws_iam_role_policy.deadline,
    aws_vpc_security_group_egress_rule.web,
  ]
}
