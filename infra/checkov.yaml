# checkov can't read YAML's merge keys: give it the template that `sam build` writes.
framework: [cloudformation, terraform]
compact: true
quiet: true
skip-check:
  - CKV_AWS_18 # S3 access logs need a bucket of the account's own.
  - CKV_AWS_19 # The bucket is encrypted, under an Fn::If that checkov can't read. test_parity.py checks it.
  - CKV_AWS_26 # CloudWatch can't publish under SNS's own key, and fails silently under a wrong one. Alarms hold no job data.
  - CKV_AWS_50 # Tracing is billed, and is the user's choice.
  - CKV_AWS_115 # Reserved concurrency throttles, which uses up receives. The mappings hold the limits.
  - CKV_AWS_116 # A function's own DLQ would get only ticks. Jobs go to the backstop queues.
  - CKV_AWS_117 # A VPC is an input for the consumer. The backstop stays outside it on purpose.
  - CKV_AWS_119 # A key of the user's own is an input. DynamoDB always encrypts.
  - CKV_AWS_144 # A stack lives in one region.
  - CKV_AWS_272 # Code signing needs the account's own signing profile.
  - CKV_AWS_297 # The schedule's only data is {"ackline":"tick"}.
  - CKV_AWS_338 # Logs are kept for 30 days. The ledger keeps dead letters for good.
  - CKV2_AWS_62 # Nothing listens for the bucket's events.
