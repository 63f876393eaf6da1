khipu_floor(models LEVEL 3 ON base formats compute tokenizer)
