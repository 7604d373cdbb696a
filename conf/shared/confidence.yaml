conf: null  # least confidence; default: the model's own thresholds
class_conf: []  # the same by class, as {fire:0.4,smoke:0.3}
