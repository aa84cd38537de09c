"""What on-call does to a stack. `Operator`, the command and the dashboard are faces on these operations."""
