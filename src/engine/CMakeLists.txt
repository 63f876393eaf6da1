khipu_floor(engine LEVEL 4 ON base formats tokenizer jinja compute memory models chat grammar)
