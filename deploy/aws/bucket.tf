# input/RUN/ holds what the machine reads, and belongs to OpenTofu. results/ holds what it writes, and does not:
# without force_destroy, S3 refuses to delete the bucket until the user has taken the results out.
resource "aws_s3_bucket" "this" {
  bucket        = local.name
  force_destroy = false
}

resource "aws_s3_bucket_public_access_block" "this" {
  bucket                  = aws_s3_bucket.this.bucket
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
  skip_destroy            = true # It goes with the bucket, and stays if that does.
}

locals {
  checkout = "${path.module}/../.."
  shipped  = flatten(regexall("(?m)^!(\\S+)", file("${local.checkout}/.dockerignore")))
  version = sha256(jsonencode({
    for name in fileset(local.checkout, "{${join(",", [for entry in local.shipped : "${entry},${entry}/**"])}}") :
    name => filesha256("${local.checkout}/${name}")
  }))

  # A user's file is stored under the hash of its path, as a key cannot hold every name.
  files = {
    for name in toset(flatten([
      for k in var.kernels : [k.file, [for value in k.inputs : value if !can(tonumber(value)) && !can(tobool(value))]]
    ])) : name => "files/${sha256(name)}"
  }
  uploads = merge({ "tune.py" = "${path.module}/tune.py" }, { for name, key in local.files : key => name })
}

resource "terraform_data" "archive" {
  for_each         = local.runs
  input            = abspath("${path.root}/${local.name}-${each.key}.tar.gz")
  triggers_replace = local.version

  # No shell is involved: the command is the last argument of the interpreter.
  provisioner "local-exec" {
    working_dir = local.checkout
    interpreter = concat(["tar", "-czf", self.input], slice(local.shipped, 1, length(local.shipped)))
    command     = local.shipped[0]
    environment = { COPYFILE_DISABLE = 1 } # On macOS, tar would add files named ._*.c.
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["rm", "-f"]
    command     = self.input
  }
}

resource "aws_s3_object" "weft" {
  for_each    = local.runs
  bucket      = aws_s3_bucket.this.bucket
  key         = "input/${each.key}/weft.tar.gz"
  source      = terraform_data.archive[each.key].output
  source_hash = local.version
}

resource "aws_s3_object" "file" {
  for_each    = local.ended ? {} : local.uploads
  bucket      = aws_s3_bucket.this.bucket
  key         = "input/${local.run}/${each.key}"
  source      = each.value
  source_hash = filesha256(each.value)
}

resource "aws_s3_object" "job" {
  for_each   = local.runs
  bucket     = aws_s3_bucket.this.bucket
  key        = "input/${each.key}/job.json"
  content    = jsonencode({ kernels = var.kernels, files = local.files })
  depends_on = [aws_s3_object.weft, aws_s3_object.file, aws_s3_bucket_public_access_block.this]
}
