second_look: auto  # check an alarm's region with DINOv2: auto, true, false, or the encoder's folder
