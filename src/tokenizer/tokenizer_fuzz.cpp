// An input that starts with '{' is a checkpoint: tokenizer.json, tokenizer_config.json, config.json and a text,
// separated by form feeds. Any other input is cut into metadata and a text. Seeds: tests/fixtures/tokenizer_seeds.
#include <fuzzer/FuzzedDataProvider.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "base/log.h"
#include "tokenizer/import.h"
#include "tokenizer/keys.h"
#include "tokenizer/rules.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;
namespace keys = tokenizer_keys;

void require(bool holds) {
  if (!holds) std::abort();
}

void exercise(const Metadata& metadata, std::string_view text) {
  const Tokenizer tokenizer(metadata);
  const TextRange half = {text.size() / 2, text.size()};
  const auto tokens = tokenizer.encode(text, {.add_special = true, .parse_special = true, .user_text = {&half, 1}});
  for (const Token token : tokens) require(token >= 0 && token < tokenizer.size());
  tokenizer.find(tokenizer.detokenize(tokens, true));
  const TextRange whole = {0, text.size()};
  require(tokenizer.encode(text, {.parse_special = true, .user_text = {&whole, 1}}) ==
          tokenizer.encode(text, {.user_text = {&whole, 1}}));
}

struct ScratchFolder {
  ScratchFolder() { fs::create_directories(path); }
  ~ScratchFolder() { fs::remove_all(path); }
  fs::path path = fs::temp_directory_path() / fmt::format("khipu-tokenizer-fuzz-{}", getpid());
};

void fuzz_import(std::string_view input) {
  static const ScratchFolder folder;
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "config.json"}) {
    const std::string_view part = input.substr(0, input.find('\f'));
    input.remove_prefix(std::min(input.size(), part.size() + 1));
    std::ofstream(folder.path / name) << (part.empty() ? "{}" : part);
  }
  Metadata metadata;
  import_tokenizer(folder.path, input.size() % 2 == 0 ? std::nullopt : std::optional<int64_t>(32), metadata);
  exercise(metadata, input);
}

void fuzz_metadata(FuzzedDataProvider input) {
  const auto strings = [&](size_t count, size_t longest) {
    std::vector<std::string> texts(count);
    for (std::string& text : texts) text = input.ConsumeRandomLengthString(longest);
    return texts;
  };
  const auto up_to = [&](size_t most) { return input.ConsumeIntegralInRange<size_t>(0, most); };
  Metadata metadata;
  metadata.set(keys::kModel, input.PickValueInArray({"gpt2", "llama", "gemma4", "bert", "t5", "whitespace"}));
  const std::string_view names = all_rules()[up_to(all_rules().size() - 1)].names;
  metadata.set(keys::kPre, names.substr(0, names.find(' ')));
  std::vector<std::string> tokens = {"a", "b", "▁", "Ġ", "ab", "▁a", "aa", "<0x80>", "<|end|>"};
  for (const std::string& token : strings(up_to(24), 8)) tokens.push_back(token);
  std::vector<int32_t> types;
  std::vector<float> scores;
  std::vector<std::string> merges = strings(up_to(1), 8);
  for (size_t i = up_to(7) == 7 ? 1 : 0; i < tokens.size(); ++i) {
    types.push_back(up_to(6));
    scores.push_back(-static_cast<float>(up_to(255)));
    merges.push_back(tokens[up_to(tokens.size() - 1)] + " " + tokens[up_to(tokens.size() - 1)]);
  }
  metadata.set(keys::kTokens, tokens);
  metadata.set(keys::kTypes, types);
  metadata.set(keys::kScores, scores);
  metadata.set(keys::kMerges, merges);
  for (const auto key :
       {keys::kAddSpacePrefix, keys::kRemoveExtraSpaces, keys::kLowercase, keys::kAddEos, keys::kNfc}) {
    metadata.set(key, input.ConsumeBool());
  }
  for (const char* role : {"bos", "eos", "unknown"}) metadata.set(keys::token_id(role), up_to(tokens.size()));
  for (const auto key : {keys::kStripLeft, keys::kStripRight, keys::kSingleWord}) {
    metadata.set(key, std::vector{up_to(tokens.size())});
  }
  if (input.ConsumeBool()) metadata.set(keys::kCharsmap, input.ConsumeBytes<uint8_t>(up_to(600)));
  if (input.ConsumeBool()) {
    Steps steps(up_to(4));
    for (Step& step : steps) {
      step = {static_cast<Action>(up_to(static_cast<size_t>(Action::kByteLevel))), strings(1, 24)[0], strings(1, 4)[0]};
    }
    metadata.set(keys::kSteps, steps_to_strings(steps));
  }
  exercise(metadata, input.ConsumeRemainingBytesAsString());
}

}  // namespace
}  // namespace khipu

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  khipu::set_log_level(khipu::LogLevel::kError);
  try {
    if (size > 0 && data[0] == '{') {
      khipu::fuzz_import({reinterpret_cast<const char*>(data), size});
    } else {
      khipu::fuzz_metadata({data, size});
    }
  } catch (const khipu::Error&) {
    return 0;
  }
  return 0;
}
