device: auto  # auto, cpu, mps, or a CUDA index; training takes several, as [0,1]
