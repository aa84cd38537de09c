"""Dispatching jobs and following them. `Client`, `SyncClient` and `ctx.dispatch` all come here."""
