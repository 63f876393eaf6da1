"""Seeded schemas that use every enforced keyword."""

NAMES = ["a", "ab", "name", "id", "é", "two words", "item", "x-y"]
PATTERNS = [r"^[a-f]{2,4}$", r"^\d{3}-\d{2}$", r"^(ab|c)+$", r"x.y", r"^[^a-z]{1,3}$", r'^["\\\n]{1,2}$']
LISTED = ["red", "12", "true", 7, -0.5, None, True, ["a", 1], {"k": "é"}, 'say "hi"\\']


def random_object(random, depth, references=True):
    names = random.sample(NAMES, random.randint(1, 4))
    schema = {"type": "object", "properties": {name: random_schema(random, depth, references) for name in names}}
    schema["required"] = random.sample(names, random.randint(0, len(names)))
    if random.random() < 0.3:
        schema["additionalProperties"] = random.choice([False, {"type": "boolean"}])
    return schema


def random_schema(random, depth, references):
    def inner():
        return random_schema(random, depth - 1, references)

    least = random.randint(-30, 300)
    most = least + random.randint(2, 200)
    leaves = [
        lambda: {"type": "string", "maxLength": random.randint(0, 6)},
        lambda: {"type": "string", "pattern": random.choice(PATTERNS)},
        lambda: {"type": "string", "format": random.choice(["date", "date-time", "uuid", "ipv4"])},
        lambda: {"type": "integer", "minimum": least, "maximum": most},
        lambda: {"type": "integer", "exclusiveMinimum": least},
        lambda: {"type": "number", "exclusiveMinimum": least, "exclusiveMaximum": most},
        lambda: {"type": "number", "exclusiveMinimum": least / 70, "maximum": most / 70},
        lambda: {"type": random.sample(["number", "boolean", "null"], 2)},
        lambda: {"type": ["string", "null"], "maxLength": 4},
        lambda: {"enum": random.sample(LISTED, 3)},
        lambda: {"const": random.choice(LISTED)},
    ]
    branches = [
        lambda: random_object(random, depth - 1, references),
        lambda: {"type": "array", "items": inner(), "minItems": random.randint(0, 2), "maxItems": 3},
        lambda: {"anyOf": [inner(), {"type": "null"}]},
        lambda: {"allOf": [{"type": "integer", "minimum": least}, {"maximum": most}]},
        lambda: {"$ref": "#/$defs/chain"} if references else inner(),
    ]
    return random.choice(leaves + branches * 2 if depth > 0 else leaves)()


def random_parameters(random):
    link = {"next": {"$ref": "#/$defs/chain"}, "value": random_schema(random, 0, references=False)}
    return random_object(random, 2) | {"$defs": {"chain": {"type": "object", "properties": link}}}
