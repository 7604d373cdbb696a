shards: 1  # split the images over this many jobs of Hydra's launcher
shard: null  # set by the launcher
