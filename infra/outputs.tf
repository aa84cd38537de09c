output "stack" {
  description = "The value for ACKLINE_STACK."
  value       = var.name
}

output "default_queue_url" {
  description = "Where a bare producer sends."
  value       = aws_sqs_queue.lane["default"].url
}

output "default_queue_arn" {
  description = "What a topic or rule targets."
  value       = aws_sqs_queue.lane["default"].arn
}

output "events_queue_url" {
  description = "Dead letters and emitted events."
  value       = aws_sqs_queue.support["events"].url
}

output "backstop_queue_arn" {
  description = "The redrive target for an existing queue."
  value       = aws_sqs_queue.support["backstop"].arn
}

output "bucket_name" {
  description = "Artifacts and large payloads."
  value       = aws_s3_bucket.artifacts.bucket
}

output "table_name" {
  description = "The ledger."
  value       = aws_dynamodb_table.ledger.name
}

output "consumer_name" {
  description = "The function that runs jobs."
  value       = aws_lambda_function.this["consumer"].function_name
}

output "consumer_role_name" {
  description = "The role that jobs run as."
  value       = aws_iam_role.this["consumer"].name
}

output "producer_policy_arn" {
  description = "Attach to whatever dispatches jobs."
  value       = aws_iam_policy.ready["producer"].arn
}

output "worker_policy_arn" {
  description = "Attach to whatever runs ackline worker."
  value       = aws_iam_policy.ready["worker"].arn
}

output "on_call_policy_arn" {
  description = "Attach to whoever runs the on-call commands."
  value       = aws_iam_policy.ready["on-call"].arn
}

output "alarm_topic_arn" {
  description = "Subscribe a pager here."
  value       = aws_sns_topic.alarms.arn
}
