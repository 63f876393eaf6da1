// Which keys an import writes. tests/test_tokenizer.py compares the resulting ids with the `tokenizers` package.
#include "tokenizer/import.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "base/files.h"
#include "tokenizer/keys.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;
namespace keys = tokenizer_keys;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::string_view kBpe = R"("model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]})";
constexpr std::string_view kBytes = R"({"type": "ByteLevel", "add_prefix_space": false})";

class ImportTokenizer : public testing::Test {
 protected:
  ImportTokenizer() { fs::create_directories(folder_ / "additional_chat_templates"); }
  ~ImportTokenizer() override { fs::remove_all(folder_); }

  void write(const std::string& name, std::string_view text) const {
    OutputFile file(folder_ / name);
    file.write(text);
    file.commit();
  }

  Metadata run(std::string_view members, std::optional<int64_t> size = 8) const {
    write("tokenizer.json", fmt::format("{{{}}}", members));
    Metadata metadata;
    import_tokenizer(folder_, size, metadata);
    return metadata;
  }

  Metadata run_bpe(std::string_view pre_tokenizer = kBytes, std::string_view more = R"("version": "1.0")") const {
    return run(fmt::format(R"({}, "pre_tokenizer": {}, {})", kBpe, pre_tokenizer, more));
  }

  const fs::path folder_ = fs::temp_directory_path() / fmt::format("khipu-import-tokenizer-{}", getpid());
};

TEST_F(ImportTokenizer, AddsAndPadsTokens) {
  write("tokenizer_config.json", R"({"added_tokens_decoder": {"6": {"content": "<|late|>"}}})");
  const Metadata metadata = run_bpe(kBytes, R"("added_tokens": [{"id": 3, "content": "<s>", "special": true},
      {"id": 5, "content": "<think>"}, {"id": 8, "content": "<image>", "special": true}])");
  EXPECT_THAT(metadata.get_array<std::string>(keys::kTokens),
              ElementsAre("a", "b", "ab", "<s>", "[PAD4]", "<think>", "<|late|>", "[PAD7]"));
  EXPECT_THAT(metadata.get_array<int32_t>(keys::kTypes), ElementsAre(1, 1, 1, 3, 5, 4, 3, 5));
  EXPECT_THAT(metadata.get_array<std::string>(keys::kMerges), ElementsAre("a b"));
}

TEST_F(ImportTokenizer, NamesTheRuleByItsStructure) {
  const auto before_bytes = [](std::string_view first, bool use_regex) {
    return fmt::format(R"({{"type": "Sequence", "pretokenizers": [{},
        {{"type": "ByteLevel", "add_prefix_space": false, "use_regex": {}}}]}})",
                       first, use_regex);
  };
  const auto described = [](const Metadata& metadata) {
    return metadata.get<std::string>(keys::kPre) + (metadata.has(keys::kSteps) ? " with steps" : "");
  };
  const std::string qwen2 = before_bytes(
      R"({"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "(?i:'s|'t|'re|'ve|'m|'ll|'d)|)"
      R"([^\r\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}})",
      false);
  EXPECT_EQ(described(run_bpe()), "gpt-2");
  EXPECT_EQ(described(run_bpe(before_bytes(R"({"type": "Digits", "individual_digits": true})", true))), "smollm");
  EXPECT_EQ(described(run_bpe(qwen2, R"("normalizer": {"type": "NFC"})")), "qwen2");
  EXPECT_EQ(described(run_bpe(kBytes, R"("normalizer": {"type": "NFKC"})")), "gpt-2 with steps");
  EXPECT_EQ(described(run_bpe(before_bytes(R"({"type": "Punctuation"})", false))), "default with steps");
}

TEST_F(ImportTokenizer, GathersTheEndTokensOfAllFiles) {
  write("special_tokens_map.json", R"({"eos_token": {"content": "<e>"}})");
  write("config.json", R"({"bos_token_id": 50256, "text_config": {"eos_token_id": 4}})");
  write("generation_config.json", R"({"eos_token_id": [3, 6]})");
  const Tokenizer tokenizer(run_bpe(kBytes, R"("added_tokens": [{"id": 3, "content": "<e>"}])"));
  EXPECT_EQ(tokenizer.eos(), 3);
  EXPECT_EQ(tokenizer.type(3), TokenType::kControl);
  EXPECT_EQ(tokenizer.bos(), std::nullopt);
  EXPECT_THAT(tokenizer.end_of_generation(), ElementsAre(3, 4, 6));
}

TEST_F(ImportTokenizer, GivesSentencePieceScoresInTheOrderOfItsMerges) {
  const Metadata metadata = run(R"("pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}, "model": {
      "vocab": {"<0x41>": 0, "▁": 1, "a": 2, "▁a": 3, "aa": 4}, "merges": ["a a", "▁ a"], "byte_fallback": true})");
  const auto scores = metadata.get_array<float>(keys::kScores);
  EXPECT_EQ(metadata.get<std::string>(keys::kModel), "llama");
  EXPECT_GT(scores[4], scores[3]);
  EXPECT_EQ(metadata.get_array<int32_t>(keys::kTypes)[0], 6);
  EXPECT_THAT(Tokenizer(metadata).end_of_generation(), ElementsAre());  // not SentencePiece's usual 2
}

TEST_F(ImportTokenizer, FindsChatTemplates) {
  const auto stored = [&](const std::string& suffix = "") {
    return run_bpe().get_or<std::string>("tokenizer.chat_template" + suffix, "none");
  };
  EXPECT_EQ(stored(), "none");
  write("chat_template.json", R"({"chat_template": "json"})");
  EXPECT_EQ(stored(), "json");
  write("tokenizer_config.json",
        R"({"chat_template": [{"name": "default", "template": "listed"}, {"name": "tool-use", "template": "tools"}]})");
  EXPECT_EQ(stored(), "listed");
  EXPECT_EQ(stored(".tool_use"), "tools");
  write("chat_template.jinja", "\ufeffown file");
  write("additional_chat_templates/rag.jinja", "documents");
  EXPECT_EQ(stored(), "own file");
  EXPECT_EQ(stored(".rag"), "documents");
  EXPECT_THAT(run_bpe().get_array<std::string>("tokenizer.chat_templates"), ElementsAre("rag", "tool_use"));
}

TEST_F(ImportTokenizer, ErrorsNameTheFileAndTheItem) {
  const auto names = [](const char* item) {
    return ThrowsMessage<Error>(AllOf(HasSubstr("tokenizer.json"), HasSubstr(item)));
  };
  Metadata unused;
  EXPECT_THAT([&] { import_tokenizer(folder_, 8, unused); }, names("is missing"));
  EXPECT_THAT([&] { run(kBpe, 2); }, names("model.vocab.ab is token 2"));
  EXPECT_THAT([&] { run(R"("model": {"vocab": {"a": 4000000}})", std::nullopt); }, names("4000000"));
  EXPECT_THAT([&] { run(R"("model": {"vocab": [["a", 0], ["b", "high"]]})"); }, names("model.vocab[1][1]"));
  EXPECT_THAT([&] { run(R"("model": {"type": "WordLevel", "vocab": {"a": 0}})"); }, names("'WordLevel'"));
  EXPECT_THAT([&] { run(R"("model": {})"); }, names("model.vocab has no tokens"));
  EXPECT_THAT([&] { run_bpe(R"({"type": "UnicodeScripts"})"); }, names("pre_tokenizer.type: 'UnicodeScripts'"));
  EXPECT_THAT([&] { run_bpe(R"({"type": "Split", "pattern": {"Regex": "\\h"}})"); }, names("pre_tokenizer.pattern"));
  EXPECT_THAT([&] { run_bpe(kBytes, R"("added_tokens": [{"id": 3}])"); }, names("added_tokens[0].content"));
}

}  // namespace
}  // namespace khipu
