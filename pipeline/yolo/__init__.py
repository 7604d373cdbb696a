"""The only importer of ultralytics and torch. `options`, `weights` and `devices` load without them."""
