#include "tokenizer/tokenizer.h"

#include <gmock/gmock.h>

#include <random>

#include "tokenizer/keys.h"
#include "tokenizer/rules.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

namespace keys = tokenizer_keys;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;
using enum TokenType;
using Added = std::vector<std::pair<std::string, TokenType>>;
using Strings = std::vector<std::string>;

// Token b is the byte b; `added` follow from 256.
Metadata with_bytes(bool byte_level, const Added& added) {
  Strings tokens;
  std::vector<int32_t> types;
  for (int byte = 0; byte < 256; ++byte) {
    std::string escaped;
    append_escaped(std::string(1, static_cast<char>(byte)), escaped);
    tokens.emplace_back(byte_level ? "" : fmt::format("<0x{:02X}>", byte));
    if (byte_level) append_byte_level(escaped, tokens.back());
    types.push_back(static_cast<int32_t>(byte_level ? kNormal : kByte));
  }
  for (const auto& [spelling, type] : added) {
    tokens.push_back(spelling);
    types.push_back(static_cast<int32_t>(type));
  }
  Metadata metadata("my.gguf");
  metadata.set(keys::kModel, byte_level ? "gpt2" : "llama");
  metadata.set(keys::kTokens, tokens);
  metadata.set(keys::kTypes, types);
  return metadata;
}

Metadata byte_level(const Added& added = {}, const Strings& merges = {}, std::string_view pre = "gpt-2") {
  Metadata metadata = with_bytes(true, added);
  metadata.set(keys::kPre, pre);
  metadata.set(keys::kMerges, merges);
  return metadata;
}

// 256 is the space.
Metadata sentencepiece(Added added = {}) {
  added.insert(added.begin(), {"▁", kNormal});
  return with_bytes(false, added);
}

std::vector<Token> encode_chat(const Tokenizer& tokenizer, std::string_view text, std::vector<TextRange> user_text) {
  return tokenizer.encode(text, {.parse_special = true, .user_text = user_text});
}

TEST(Tokenizer, ReadsControlTokensOnlyWhenAsked) {
  const Tokenizer tokenizer(byte_level({{"<c>", kControl}, {"<u>", kUserDefined}}));
  EXPECT_THAT(tokenizer.encode("<c><u>"), ElementsAre('<', 'c', '>', 257));
  EXPECT_THAT(tokenizer.encode("<c><u>", {.parse_special = true}), ElementsAre(256, 257));
}

TEST(Tokenizer, UsersTextHoldsNoPartOfAControlToken) {
  const Tokenizer tokenizer(byte_level({{"<c>", kControl}, {"<u>", kUserDefined}, {"<|a|>", kUserDefined}}));
  EXPECT_THAT(encode_chat(tokenizer, "<c><c><c>", {{3, 6}}), ElementsAre(256, '<', 'c', '>', 256));
  EXPECT_THAT(encode_chat(tokenizer, "<c><c><c>", {{8, 99}, {4, 4}, {0, 1}}),
              ElementsAre('<', 'c', '>', 256, '<', 'c', '>'));
  EXPECT_THAT(encode_chat(tokenizer, "x<c><c>", {{0, 7}, {1, 2}}), Not(Contains(256)));
  EXPECT_THAT(encode_chat(tokenizer, "<|a|><u><|a|>", {{5, 13}}), ElementsAre(258, 257, '<', '|', 'a', '|', '>'));
}

TEST(Tokenizer, MergesRunAcrossTheEndsOfUsersText) {
  const Tokenizer tokenizer(byte_level({{"ab", kNormal}}, {"a b"}));
  EXPECT_THAT(encode_chat(tokenizer, "abab", {{1, 3}}), ElementsAre(256, 256));
}

TEST(Tokenizer, NoMergeForgesAControlToken) {
  const Added added = {{"<", kNormal}, {">", kNormal}, {"<>", kControl}};
  EXPECT_THAT(Tokenizer(sentencepiece(added)).encode("<>"), ElementsAre(256, 257, 258));
  // Llama 3's rule also looks a word up whole.
  EXPECT_THAT(Tokenizer(byte_level({added[2]}, {"< >"}, "llama-bpe")).encode("<>"), ElementsAre('<', '>'));
}

TEST(Tokenizer, AnyBytesComeBack) {
  std::vector<Tokenizer> tokenizers;
  tokenizers.emplace_back(sentencepiece());
  for (const char* pre : {"gpt-2", "gpt-4o", "deepseek-llm"}) tokenizers.emplace_back(byte_level({}, {}, pre));
  // Stray and cut sequences, a surrogate, an overlong slash, and the character that serves as the escape of 0x80.
  const Strings parts = {"a",        " ",          "\n", "中", "\xe4\xb8", "\x80", "\xff", "\xed\xa0\x80",
                         "\xc0\xaf", "\U0010a580", {0}};
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string text;
    for (int i = 0; i < round % 12; ++i) text += parts[random() % parts.size()];
    for (const Tokenizer& tokenizer : tokenizers) ASSERT_EQ(tokenizer.detokenize(tokenizer.encode(text)), text);
  }
}

// As published, the patterns of all but the first would take quadratic time on these, or a stack frame for each
// character.
TEST(Tokenizer, AMegabyteOfOneThing) {
  for (const auto& [pre, unit] : {std::pair("gpt-4o", "中"), std::pair("deepseek-llm", " "), std::pair("tiny_aya", "1"),
                                  std::pair("superbpe", "1"), std::pair("afmoe", "1"), std::pair("exaone-moe", "a "),
                                  std::pair("raon", "a "), std::pair("k2-horizon", "a")}) {
    const Tokenizer tokenizer(byte_level({{"aa", kNormal}, {"aaaa", kNormal}}, {"a a", "aa aa"}, pre));
    std::string text;
    while (text.size() < 1 << 20) text += unit;
    text += "x";
    const std::vector<Token> tokens = tokenizer.encode(text);
    EXPECT_TRUE(tokenizer.detokenize(tokens) == text) << pre;
    EXPECT_EQ(tokens.size(), text.starts_with("aa") ? text.size() / 4 + 1 : text.size()) << pre;
  }
}

TEST(Tokenizer, Pieces) {
  const Tokenizer tokenizer(byte_level({{"Ġa", kNormal}, {"<c>", kControl}, {"é", kUserDefined}, {"[PAD]", kUnused}}));
  EXPECT_EQ(tokenizer.piece(256), " a");
  EXPECT_EQ(tokenizer.piece(257), "");
  EXPECT_EQ(tokenizer.piece(257, true), "<c>");
  EXPECT_EQ(tokenizer.piece(258), "é");
  EXPECT_EQ(tokenizer.piece(259, true), "");
  EXPECT_EQ(tokenizer.find(" a"), 256);
  EXPECT_EQ(tokenizer.find("<c>"), 257);
  EXPECT_EQ(tokenizer.find("Ġa"), std::nullopt);
  EXPECT_THAT([&] { tokenizer.piece(260); }, ThrowsMessage<Error>(HasSubstr("0 to 259")));
}

TEST(Tokenizer, TheFileDecidesOnBosExceptForGemma4) {
  Metadata metadata = sentencepiece();
  EXPECT_THAT(Tokenizer(metadata).encode("", {.add_special = true}), ElementsAre(1));
  metadata.set(keys::kAddBos, false);
  metadata.set(keys::kAddEos, true);
  EXPECT_THAT(Tokenizer(metadata).encode("", {.add_special = true}), ElementsAre(2));
  metadata.set(keys::kModel, "gemma4");
  metadata.set(keys::kMerges, Strings());
  metadata.set(keys::token_id("bos"), 7U);
  EXPECT_THAT(Tokenizer(metadata).encode(" ", {.add_special = true}), ElementsAre(7, 256));
}

TEST(Tokenizer, Gemma4LooksUpARunOfNewlinesWhole) {
  Metadata metadata = sentencepiece({{"\n\n\n", kNormal}});
  metadata.set(keys::kModel, "gemma4");
  metadata.set(keys::kMerges, Strings());
  EXPECT_THAT(Tokenizer(metadata).encode("a\n\n\nb"), ElementsAre('a', 257, 'b'));
}

TEST(Tokenizer, Phi3MarkersAbsorbTheSpaceAfterThem) {
  Metadata metadata = sentencepiece({{"<|user|>", kControl}});
  EXPECT_THAT(encode_chat(Tokenizer(metadata), "<|user|>\nx", {}), ElementsAre(257, 256, '\n', 'x'));
  metadata.set("general.name", "Phi-3 mini");
  EXPECT_THAT(encode_chat(Tokenizer(metadata), "<|user|>\nx", {}), ElementsAre(257, 256, 'x'));
}

Strings endings(const Strings& spellings, const std::vector<std::pair<std::string, uint32_t>>& roles = {}) {
  Added added;
  for (const std::string& spelling : spellings) added.emplace_back(spelling, kControl);
  Metadata metadata = byte_level(added);
  for (const auto& [role, id] : roles) metadata.set(keys::token_id(role), id);
  const Tokenizer tokenizer(metadata);
  Strings found;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) found.emplace_back(tokenizer.piece(token, true));
  }
  return found;
}

TEST(Tokenizer, EndOfGeneration) {
  EXPECT_THAT(endings({"<|im_start|>", "<|im_end|>", "<|end|>", "</s>", "<|fim_pad|>", "<|fim_prefix|>"}),
              ElementsAre("<|im_end|>", "<|end|>", "</s>", "<|fim_pad|>"));
  EXPECT_THAT(endings({"<a>", "<b>", "<c>", "<d>"}, {{"eos", 256}, {"eom", 257}, {"bos", 258}, {"fim_sep", 259}}),
              ElementsAre("<a>", "<b>", "<d>"));
  EXPECT_THAT(endings({"<|end|>", "<|return|>", "<|call|>"}), ElementsAre("<|return|>", "<|call|>"));
  EXPECT_THAT(endings({"<|end|>", "<|calls|>", "<|flush|>"}), ElementsAre("<|calls|>", "<|flush|>"));
  EXPECT_THAT(endings({"</s>", "<turn|>", "<|tool_response>"}), ElementsAre("<turn|>", "<|tool_response>"));
}

TEST(Tokenizer, AnEndMarkerLeftOrdinaryBecomesControl) {
  const Tokenizer tokenizer(byte_level({{"<|im_end|>", kNormal}, {"<eos>", kUserDefined}, {"</s>", kNormal}}));
  EXPECT_EQ(tokenizer.type(256), kControl);
  EXPECT_EQ(tokenizer.type(257), kControl);
  EXPECT_EQ(tokenizer.type(258), kNormal);
}

TEST(Tokenizer, DamageIsNamed) {
  const std::vector<std::tuple<std::string_view, MetadataValue, std::string>> cases = {
      {keys::kModel, "rwkv", "rwkv"},
      {keys::kPre, "guanaco7", "guanaco7"},
      {keys::kPre, "gpt-2 phi-2", "not supported"},
      {keys::kTokens, Strings(), "0 tokens"},
      {keys::kTokens, Strings{std::string(20'000, 'a')}, "20000 bytes"},
      {keys::kTypes, std::vector<int32_t>{1, 1, 1}, "3 entries for 256"},
      {keys::kTypes, std::vector<int32_t>(256, 9), "type 9"},
      {keys::kMerges, Strings{"a b", "ab"}, "entry 1"},
      {keys::kMerges, 5U, "u32"},
      {"tokenizer.ggml.eos_token_id", 256U, "token 256"},
      {keys::kEndTokens, std::vector<int32_t>{-2}, "token -2"},
      {keys::kCharsmap, std::vector<uint8_t>{8, 0, 0, 0, 0}, "damaged"},
      {keys::kSteps, Strings{"isolate", "a"}, "three strings"},
      {keys::kSteps, Strings{"juggle", "", ""}, "juggle"},
      {keys::kSteps, Strings{"isolate", "(a", ""}, "(a"},
      {keys::kSteps, Strings{"isolate", "[a&&b]", ""}, "intersection"},
  };
  for (const auto& [key, value, cause] : cases) {
    Metadata metadata = byte_level();
    metadata.set(key, value);
    EXPECT_THAT([&] { Tokenizer{metadata}; },
                ThrowsMessage<Error>(AllOf(HasSubstr("my.gguf"), HasSubstr(key), HasSubstr(cause))));
  }
  Metadata metadata = sentencepiece();
  metadata.set(keys::kScores, std::vector<float>{0});
  EXPECT_THAT([&] { Tokenizer{metadata}; }, ThrowsMessage<Error>(HasSubstr(keys::kScores)));
}

TEST(Tokenizer, StepsFromAFileCannotRunAway) {
  Metadata metadata = byte_level();
  const auto encode = [&] { Tokenizer(metadata).encode(std::string(60, 'a') + "!"); };
  metadata.set(keys::kSteps, steps_to_strings(Steps(40, {Action::kReplace, "a", "aa"})));
  EXPECT_THAT(encode, ThrowsMessage<Error>(HasSubstr("grow")));
  metadata.set(keys::kSteps, Strings{"isolate", "(a+)+$", ""});
  EXPECT_THAT(encode, ThrowsMessage<Error>(HasSubstr("cannot split")));
}

TEST(Rules, EachNameHasOneRule) {
  for (const Rule& rule : all_rules()) {
    for (std::string_view names = rule.names; !names.empty();) {
      const std::string_view name = names.substr(0, names.find(' '));
      EXPECT_EQ(find_rule(name), &rule) << name;
      names.remove_prefix(std::min(names.size(), name.size() + 1));
    }
  }
}

}  // namespace
}  // namespace khipu
