variable "instance_type" {
  description = "An x86-64 type with an NVIDIA GPU, such as g6.xlarge. Schedules are tuned for that GPU."
  type        = string
  nullable    = false
}

variable "kernels" {
  description = "What to tune, by a name of your choice. Paths start from the folder in which OpenTofu runs."
  type = map(object({
    file           = string
    kernel         = optional(string)
    defines        = optional(map(string), {})
    inputs         = optional(map(string), {})
    options        = optional(list(string), [])
    budget_seconds = optional(number, 60)
  }))
  nullable = false

  validation {
    condition     = length(var.kernels) > 0
    error_message = "There is no kernel to tune."
  }
  validation {
    condition     = alltrue([for k in var.kernels : fileexists(k.file)])
    error_message = "There is no such file: ${jsonencode([for k in var.kernels : k.file if !fileexists(k.file)])}."
  }
  validation {
    condition = alltrue(flatten([
      for k in var.kernels : [for value in k.inputs : can(tonumber(value)) || can(tobool(value)) || fileexists(value)]
    ]))
    error_message = "Each of the inputs must be a number, true, false, or a .npy file that exists."
  }
  validation {
    condition     = alltrue([for k in var.kernels : k.budget_seconds > 0])
    error_message = "Each budget_seconds must be positive."
  }
}

variable "time_limit_minutes" {
  description = "The machine terminates this long after it boots, whether or not it has finished."
  type        = number
  default     = 60
  nullable    = false

  validation {
    condition     = var.time_limit_minutes <= 1440 && floor(var.time_limit_minutes) == var.time_limit_minutes
    error_message = "The time limit must be a whole number of minutes, and at most 1440."
  }
  validation {
    condition     = var.time_limit_minutes >= 10 + sum(concat([0], [for k in var.kernels : k.budget_seconds])) / 60
    error_message = "The time limit must cover the kernels' budgets, and 10 minutes for installing and uploading."
  }
}

variable "run" {
  description = "A machine starts only if this is higher than at the last start."
  type        = number
  default     = 1
  nullable    = false

  validation {
    condition     = can(regex("^[1-9][0-9]{0,8}$", var.run))
    error_message = "The run must be a whole number from 1 to 999999999."
  }
}

variable "image_id" {
  description = "An AMI in place of Amazon's: Debian or Ubuntu with cloud-init, NVIDIA's driver, NVRTC and the AWS CLI."
  type        = string
  default     = null
}

variable "disk_gb" {
  description = "The size of the disk, which must hold the image and the inputs."
  type        = number
  default     = 100
  nullable    = false
}

variable "subnet_id" {
  description = "A subnet that reaches S3 and the image's package mirrors. By default EC2 picks one of the default VPC."
  type        = string
  default     = null
}

variable "ssh" {
  description = "Opens port 22 to one range of addresses, for a key pair that EC2 already has."
  type        = object({ key_name = string, cidr = string })
  default     = null

  validation {
    condition     = var.ssh == null || can(cidrnetmask(var.ssh.cidr))
    error_message = "The cidr must be a range of IPv4 addresses, such as 192.0.2.7/32."
  }
}
