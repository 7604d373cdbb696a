"""Who is told of events: a channel for each target, and an outbox that sees its events through."""
