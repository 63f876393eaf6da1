#include "tokenizer/import.h"

#include <algorithm>

#include "base/log.h"
#include "formats/printable.h"
#include "tokenizer/import_parts.h"
#include "tokenizer/keys.h"
#include "tokenizer/rules.h"
#include "tokenizer/unicode.h"
#include "tokenizer/word_encoder.h"

namespace khipu {
namespace {

namespace keys = tokenizer_keys;

// Older files leave the type out.
std::string_view model_type(const JsonItem& model) {
  return model["type"].text_or(model["merges"] ? "BPE" : model["vocab"].is_list() ? "Unigram" : "WordPiece");
}

bool has_prefix_step(const Steps& steps) {
  return std::any_of(steps.begin(), steps.end(), [](const Step& step) { return prefixes(step.action); });
}

// Only the cuts, which is what llama.cpp goes by. Published patterns match every character, so keeping their matches
// is the same as isolating them.
Steps cuts_of(Steps steps) {
  std::erase_if(steps, [](const Step& step) { return !splits(step.action) && step.action != Action::kByteLevel; });
  for (Step& step : steps) step.action = step.action == Action::kKeep ? Action::kIsolate : step.action;
  return steps;
}

// The name that comes closest to these steps. Whatever it misses is written to khipu's own keys.
std::string_view name_rule(const Steps& steps, const JsonItem& tokenizer) {
  const bool whole_words = tokenizer["model"]["ignore_merges"].flag_or(false);
  const Steps cuts = cuts_of(steps);
  std::string_view names = "default";
  int best = 0;
  for (const Rule& rule : all_rules()) {
    if (!same_steps(cuts_of(rule.steps), cuts)) continue;
    const int likeness = 1 + 2 * (((rule.flags & Rule::kWholeWords) != 0) == whole_words) +
                         (has_step(rule.steps, Action::kNfc) == has_step(steps, Action::kNfc));
    if (likeness > best) names = rule.names;
    best = std::max(best, likeness);
  }
  if (best == 0) {
    log_info("{} has no name in GGUF: khipu will follow it, but other programs will split text differently",
             tokenizer["pre_tokenizer"].place());
  }
  return names.substr(0, names.find(' '));
}

std::vector<std::string> read_merges(const JsonItem& model, bool spaces_are_respelled) {
  std::vector<std::string> merges;
  for (const JsonItem& merge : model["merges"].list()) {
    if (merge.is_text()) {
      if (!merge.text().starts_with("#version")) merges.emplace_back(merge.text());
      continue;
    }
    const std::vector<JsonItem> pair = merge.list();
    if (pair.size() != 2) fail("{}: expected two tokens; the file is damaged", merge.place());
    std::string joined = fmt::format("{} {}", pair[0].text(), pair[1].text());
    if (std::count(joined.begin(), joined.end(), ' ') == 1) {
      merges.push_back(std::move(joined));
    } else if (!spaces_are_respelled) {
      fail("{}: GGUF cannot hold a merge of tokens with spaces", merge.place());
    }
  }
  return merges;
}

// Scores under which SentencePiece joins tokens in the order of these merges.
std::vector<float> scores_of_merges(const std::vector<std::string>& merges, const ImportedTokens& tokens) {
  std::vector<float> scores(tokens.types.size(), -1e9F);
  for (size_t rank = merges.size(); rank-- > 0;) {
    std::string joined = merges[rank];
    std::erase(joined, ' ');
    if (const auto found = tokens.ids.find(joined); found != tokens.ids.end()) {
      scores[found->second] = -static_cast<float>(rank);
    }
  }
  return scores;
}

void describe_bpe(const TokenizerFiles& files, const Steps& steps, const ImportedTokens& tokens, Metadata& metadata) {
  const JsonItem model = files.tokenizer["model"];
  for (const std::string_view affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].text_or("").empty()) fail("{} is not supported for BPE", model[affix].place());
  }
  const bool byte_level = has_step(steps, Action::kByteLevel);
  const bool marked =
      std::any_of(steps.begin(), steps.end(), [](const Step& step) { return same_steps({step}, {mark_spaces()}); });
  const std::vector<std::string> merges = read_merges(model, byte_level || marked);
  if (byte_level || !marked) {
    metadata.set(keys::kModel, byte_level ? "gpt2" : "whitespace");
    metadata.set(keys::kPre, byte_level ? name_rule(steps, files.tokenizer) : "whitespace");
    metadata.set(keys::kMerges, merges);
    return;
  }
  // Both kinds give the same ids. llama.cpp's files have the second for the vocabulary that has this token.
  const bool gemma4 = tokens.ids.contains("<|tool_response>");
  metadata.set(keys::kModel, gemma4 ? "gemma4" : "llama");
  if (!gemma4) metadata.set(keys::kPre, "default");
  metadata.set(keys::kAddSpacePrefix, has_prefix_step(steps));
  metadata.set(keys::kScores, scores_of_merges(merges, tokens));
  metadata.set(gemma4 ? keys::kMerges : keys::kSentencePieceMerges, merges);
}

void describe_unigram(const Steps& steps, ImportedTokens& tokens, Metadata& metadata) {
  metadata.set(keys::kModel, "t5");
  metadata.set(keys::kPre, "default");
  metadata.set(keys::kAddSpacePrefix, has_prefix_step(steps));
  metadata.set(keys::kRemoveExtraSpaces, has_step(steps, Action::kRemove));
  tokens.scores.resize(tokens.types.size(), -10'000);
  metadata.set(keys::kScores, tokens.scores);
}

void describe_wordpiece(const JsonItem& model, const Steps& steps, Metadata& metadata) {
  metadata.set(keys::kModel, "bert");
  metadata.set(keys::kPre, "default");
  metadata.set(keys::kLowercase, has_step(steps, Action::kLowercase));
  metadata.set(keys::kStripAccents, has_step(steps, Action::kNfd));
  if (const JsonItem limit = model["max_input_chars_per_word"]; limit && limit.integer() != kMaxWordPieceLetters) {
    log_warning("{} is {}, but khipu uses {}", limit.place(), limit.integer(), kMaxWordPieceLetters);
  }
}

void set_tokens(const JsonItem& model, const ImportedTokens& tokens, Metadata& metadata) {
  const bool wordpiece = model_type(model) == "WordPiece";
  const std::string_view inner_prefix = model["continuing_subword_prefix"].text_or("##");
  std::vector<std::string> spellings;
  std::vector<int32_t> types;
  for (size_t id = 0; id < tokens.types.size(); ++id) {
    std::string& spelling = spellings.emplace_back(tokens.spellings[id]);
    if (tokens.types[id] == TokenType::kUnused) {
      spelling = fmt::format("[PAD{}]", id);
    } else if (wordpiece && tokens.types[id] == TokenType::kNormal) {
      const bool inner = spelling.starts_with(inner_prefix) && spelling.size() > inner_prefix.size();
      inner ? spelling.erase(0, inner_prefix.size()) : spelling.insert(0, kSpaceMark);
    }
    types.push_back(static_cast<int32_t>(tokens.types[id]));
  }
  metadata.set(keys::kTokens, spellings);
  metadata.set(keys::kTypes, types);
}

// Where llama.cpp's keys imply something other than what the checkpoint says.
void add_differences(const JsonItem& model, const Steps& steps, Metadata& metadata) {
  const Scheme implied = read_scheme(metadata);
  if (!same_steps(steps, implied.steps)) metadata.set(keys::kSteps, steps_to_strings(steps));
  if (model["ignore_merges"].flag_or(false) != implied.whole_words)
    metadata.set(keys::kWholeWords, !implied.whole_words);
  for (const auto& [role, id] : {std::pair("bos", implied.default_bos), std::pair("eos", implied.default_eos),
                                 std::pair("unknown", implied.default_unknown)}) {
    if (id != kNoToken && !metadata.has(keys::token_id(role))) metadata.set(keys::token_id(role), uint32_t{UINT32_MAX});
  }
}

}  // namespace

void import_tokenizer(const std::filesystem::path& checkpoint, std::optional<int64_t> vocabulary_size,
                      Metadata& metadata) {
  const std::filesystem::path path = checkpoint / "tokenizer.json";
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    fail("{} is missing; transformers writes it with AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
         path.string());
  }
  if (vocabulary_size && (*vocabulary_size < 1 || *vocabulary_size > static_cast<int64_t>(kMaxTokens))) {
    fail("{}: the vocabulary has {} tokens, expected 1 to {}", checkpoint.string(), *vocabulary_size, kMaxTokens);
  }
  const TokenizerFiles files = {.tokenizer = JsonItem::read(path),
                                .settings = JsonItem::read_if_present(checkpoint / "tokenizer_config.json"),
                                .special_tokens = JsonItem::read_if_present(checkpoint / "special_tokens_map.json"),
                                .config = JsonItem::read_if_present(checkpoint / "config.json"),
                                .generation = JsonItem::read_if_present(checkpoint / "generation_config.json")};
  const JsonItem model = files.tokenizer["model"];
  Metadata imported(path.string());
  const ImportedSteps splitting = import_steps(files.tokenizer);
  ImportedTokens tokens = import_tokens(files, vocabulary_size ? *vocabulary_size : count_tokens(files), imported);
  const std::string_view type = model_type(model);
  if (type == "BPE") {
    describe_bpe(files, splitting.steps, tokens, imported);
  } else if (type == "Unigram") {
    describe_unigram(splitting.steps, tokens, imported);
  } else if (type == "WordPiece") {
    describe_wordpiece(model, splitting.steps, imported);
  } else {
    fail("{}: '{}' is not supported; khipu reads BPE, Unigram and WordPiece", model["type"].place(), printable(type));
  }
  if (!splitting.charsmap.empty()) imported.set(keys::kCharsmap, splitting.charsmap);
  import_roles(files, tokens, imported);
  set_tokens(model, tokens, imported);
  add_differences(model, splitting.steps, imported);
  import_chat_templates(checkpoint, files.settings, imported);

  const Tokenizer trial(imported);  // so that an import never leaves a file that cannot be loaded
  for (const Metadata::Entry& entry : imported.entries()) metadata.set(entry.key, entry.value);
}

}  // namespace khipu
