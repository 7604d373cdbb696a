fire_classes: []  # classes that mean fire; default: chosen by their names
