khipu_floor(formats LEVEL 1 ON base)
