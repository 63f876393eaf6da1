khipu_floor(grammar LEVEL 3 ON base formats tokenizer)
