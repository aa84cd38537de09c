"""Running jobs. Deliveries and a deadline go in; an ack or a release comes out for each."""
