# A whole stack: `terraform init && terraform apply` in this folder. The region and credentials are the AWS CLI's.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws      = { source = "hashicorp/aws", version = "~> 6.46" }
    external = { source = "hashicorp/external", version = "~> 2.4" }
  }
}

variable "name" {
  description = "The stack's name (ACKLINE_STACK)."
  type        = string
  default     = "prod"
}

variable "alarm_email" {
  description = "Who hears of alarms."
  type        = string
  default     = null
}

locals {
  project = "${path.module}/../.."
}

# Every plan builds the bundle, so none deploys stale code. The same code gives the same zip.
data "external" "bundle" {
  working_dir = local.project
  program     = ["make", "--no-print-directory", "-f", "infra/Makefile", "terraform-data"]
}

module "ackline" {
  source = "../"

  name        = var.name
  bundle      = "${local.project}/${data.external.bundle.result.path}"
  alarm_email = var.alarm_email

  # The rest are optional.
  memory     = 1024
  timeout    = 60
  batch_size = 10
  lanes      = { high = 40, default = 20, low = 5, ordered = 20 } # add reports = 5 for a lane of your own
  search     = "off"
  tags       = { app = "ackline" }

  # environment              = { DATABASE_SECRET = aws_secretsmanager_secret.database.arn }
  # extra_policy_arns        = [aws_iam_policy.jobs.arn]
  # sender_arns              = [aws_sns_topic.orders.arn]
  # vpc                      = { subnet_ids = aws_subnet.private[*].id, security_group_ids = [aws_security_group.jobs.id] }
  # kms_key                  = aws_kms_key.jobs
  # permissions_boundary_arn = aws_iam_policy.boundary.arn
}

output "ackline" {
  description = "Queues, policies and the rest of the module's outputs."
  value       = module.ackline
}
