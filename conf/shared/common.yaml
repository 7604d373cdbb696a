config: null  # a YAML file of these keys, or an earlier run.json to repeat
out: null  # results folder; default: a new one under runs/
