resource "aws_dynamodb_table" "ledger" {
  name                        = "${var.name}-jobs"
  billing_mode                = "PAY_PER_REQUEST"
  hash_key                    = "id"
  deletion_protection_enabled = true
  tags                        = var.tags

  dynamic "attribute" {
    for_each = ["id", "shelf", "position"]
    content {
      name = attribute.value
      type = "S"
    }
  }

  global_secondary_index {
    name            = "shelves"
    projection_type = "ALL"

    key_schema {
      attribute_name = "shelf"
      key_type       = "HASH"
    }
    key_schema {
      attribute_name = "position"
      key_type       = "RANGE"
    }
  }

  ttl {
    attribute_name = "expires"
    enabled        = true
  }

  point_in_time_recovery {
    enabled = true
  }

  dynamic "server_side_encryption" {
    for_each = var.kms_key[*]
    content {
      enabled     = true
      kms_key_arn = local.key_arn
    }
  }

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_s3_bucket" "artifacts" {
  bucket = local.bucket
  tags   = var.tags

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_s3_bucket_server_side_encryption_configuration" "artifacts" {
  bucket = aws_s3_bucket.artifacts.id

  rule {
    bucket_key_enabled = true
    apply_server_side_encryption_by_default {
      sse_algorithm     = var.kms_key == null ? "AES256" : "aws:kms"
      kms_master_key_id = local.key_arn
    }
  }
}

resource "aws_s3_bucket_public_access_block" "artifacts" {
  bucket                  = aws_s3_bucket.artifacts.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_versioning" "artifacts" {
  bucket = aws_s3_bucket.artifacts.id

  versioning_configuration {
    status = "Enabled"
  }
}

# Current objects never expire: a dead letter's body may be one.
resource "aws_s3_bucket_lifecycle_configuration" "artifacts" {
  depends_on = [aws_s3_bucket_versioning.artifacts]

  bucket = aws_s3_bucket.artifacts.id

  rule {
    id     = "old-versions"
    status = "Enabled"

    filter {}
    noncurrent_version_expiration {
      noncurrent_days = 35 # as far back as the ledger can be restored
    }
    expiration {
      expired_object_delete_marker = true
    }
    abort_incomplete_multipart_upload {
      days_after_initiation = 7
    }
  }
}

resource "aws_s3_bucket_policy" "artifacts" {
  bucket = aws_s3_bucket_public_access_block.artifacts.bucket
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [merge(local.tls_only, { Action = "s3:*", Resource = [local.bucket_arn, "${local.bucket_arn}/*"] })]
  })
}

resource "aws_s3vectors_vector_bucket" "search" {
  count = local.searching ? 1 : 0

  vector_bucket_name = "${var.name}-vectors"
  tags               = var.tags

  encryption_configuration {
    sse_type    = var.kms_key == null ? "AES256" : "aws:kms"
    kms_key_arn = local.key_arn
  }

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_s3vectors_index" "search" {
  count = local.searching ? 1 : 0

  vector_bucket_name = aws_s3vectors_vector_bucket.search[0].vector_bucket_name
  index_name         = "search"
  data_type          = "float32"
  dimension          = 512
  distance_metric    = "cosine"
  tags               = var.tags

  metadata_configuration {
    non_filterable_metadata_keys = ["entry"]
  }

  lifecycle {
    prevent_destroy = true
  }
}
