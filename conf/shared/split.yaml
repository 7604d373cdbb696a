split: null  # train, val or test; default: test, or else val
