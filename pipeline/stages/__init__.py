"""One thin module a command: a typed `Config` and a `Run` in, files out. Heavy imports wait until they are needed."""
