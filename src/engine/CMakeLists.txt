khipu_floor(engine LEVEL 4 ON base formats tokenizer compute memory models chat grammar)
