khipu_floor(memory LEVEL 2 ON base)
