title: Queues in brief
episodes:
  - delivery.md
  - dead-letters.md
