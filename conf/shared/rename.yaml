rename: []  # {old:new,other:null} renames, merges or drops classes
