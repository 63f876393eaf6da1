// Masks take short cuts. They must agree with trying each token by itself.
#include "grammar/constraint.h"

#include <gtest/gtest.h>

#include <random>

#include "formats/metadata.h"
#include "grammar/gbnf.h"
#include "grammar/schema.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/unicode.h"

namespace khipu::grammar {
namespace {

// Single bytes, runs of a few parts, some of them twice, and three control tokens, of which the last ends a reply.
Tokenizer make_tokenizer() {
  const std::string parts[] = {"a", "b",        "1",    " ",      "\"", "\\",          ",",
                               "é", "\xe4\xb8", "\xad", "\u2028", "<",  "aaaaaaaaaaaa"};
  std::mt19937 random(3);
  std::vector<std::string> tokens;
  for (int index = 0; index < 700; ++index) {
    std::string bytes = index < 256 ? std::string(1, static_cast<char>(index)) : index == 256 ? "aa" : "";
    for (size_t count = index <= 256 ? 0 : 1 + random() % 5; count > 0; --count)
      bytes += parts[random() % std::size(parts)];
    std::string escaped;
    append_escaped(bytes, escaped);
    append_byte_level(escaped, tokens.emplace_back());
  }
  std::vector<int32_t> types(tokens.size(), 1);
  tokens.insert(tokens.end(), {"<m>", "<hidden>", "<|im_end|>"});
  types.resize(tokens.size(), 3);
  Metadata metadata("a test");
  metadata.set("tokenizer.ggml.model", std::string("gpt2"));
  metadata.set("tokenizer.ggml.pre", std::string("gpt-2"));
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.merges", std::vector<std::string>{"a a"});
  return Tokenizer(metadata);
}

TEST(Constraint, AMaskAllowsExactlyTheTokensThatFit) {
  const Tokenizer tokenizer = make_tokenizer();
  const Vocabulary vocabulary(tokenizer);
  std::vector<Grammar> grammars;
  for (const char* schema : {"{}", R"({"items": {"minLength": 3, "maxLength": 20}})", R"({"pattern": "^.{2,40}a$"})"}) {
    grammars.push_back(compile_schema(schema).grammar);
  }
  for (const char* gbnf : {R"(root ::= [a]{5,150} "<m>" [^b]{0,9})", "root ::= [a-z]? <[701]> !<[97]> [ab]{0,4}"}) {
    grammars.push_back(parse_gbnf(gbnf));
  }
  std::mt19937 random(4);
  for (const Grammar& grammar : grammars) {
    for (int steps = 0; steps < 150;) {
      Constraint constraint(std::make_shared<Grammar>(grammar), vocabulary, {700});
      for (;; ++steps) {
        std::vector<float> logits(tokenizer.size() + 70);
        constraint.mask(logits);
        std::vector<Token> allowed;
        for (Token token = 0; token < std::ssize(logits); ++token) {
          const bool fits = token < tokenizer.size() && constraint.allows(token);
          ASSERT_EQ(logits[token] == 0, fits) << "token " << token << " in grammar " << &grammar - grammars.data();
          if (fits) allowed.push_back(token);
        }
        const Token chosen = allowed.at(random() % allowed.size());
        if (tokenizer.ends_generation(chosen) || steps == 150) break;
        constraint.accept(chosen);
      }
    }
  }
}

}  // namespace
}  // namespace khipu::grammar
