output "bucket" {
  description = "The private bucket. The schedules, timings and logs appear under results/."
  value       = aws_s3_bucket.this.bucket
}

output "instance_id" {
  description = "The machine, if it was alive at the last apply."
  value       = one([for machine in aws_instance.machine : machine.id])
}

output "status" {
  description = "What the last apply found."
  value = (local.ended
    ? "Run ${local.run} has ended. To start another machine, apply with -var run=${local.run + 1}."
    : "Run ${local.run} has started. Its machine reads the kernels once, as it boots."
  )
}
