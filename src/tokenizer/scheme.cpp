#include "tokenizer/scheme.h"

#include <algorithm>

#include "base/log.h"
#include "formats/printable.h"
#include "tokenizer/keys.h"
#include "tokenizer/rules.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

namespace keys = tokenizer_keys;

Scheme sentencepiece(const Metadata& metadata) {
  Scheme scheme = {.algorithm = Algorithm::kMergeByScore,
                   .alphabet = Alphabet::kSpaceMarks,
                   .adds_bos = true,
                   .default_bos = 1,
                   .default_eos = 2,
                   .default_unknown = 0};
  if (metadata.get_or(keys::kAddSpacePrefix, true)) {
    scheme.steps.push_back({Action::kPrepend, "", std::string(kSpaceMark)});
  }
  scheme.steps.push_back(mark_spaces());
  if (metadata.has(keys::kSentencePieceMerges)) {
    scheme.algorithm = Algorithm::kMergeByRank;
    scheme.merges_key = keys::kSentencePieceMerges;
  }
  return scheme;
}

Scheme wordpiece(const Metadata& metadata) {
  const bool lowercase = metadata.get_or(keys::kLowercase, true);
  Steps steps =
      bert_normalizer({.strip_accents = metadata.get_or(keys::kStripAccents, lowercase), .lowercase = lowercase});
  append_steps(bert_splitter(), steps);
  return {.algorithm = Algorithm::kWordPiece,
          .alphabet = Alphabet::kSpaceMarks,
          .steps = steps,
          .adds_bos = true,
          .adds_eos = true,
          .adds_space = true,
          .default_bos = 101,
          .default_eos = 102,
          .default_unknown = 100};
}

Scheme unigram(const Metadata& metadata) {
  const bool squeezes = metadata.get_or(keys::kRemoveExtraSpaces, false);
  Steps steps;
  if (metadata.get_or(keys::kNfc, false)) steps.push_back({Action::kNfc});
  if (metadata.has(keys::kCharsmap)) steps.push_back({Action::kCharsmap});
  if (squeezes) steps.push_back(split_at_white_space());
  steps.push_back(mark_spaces());
  if (squeezes || metadata.get_or(keys::kAddSpacePrefix, false)) {
    steps.push_back({Action::kPrefix, "", std::string(kSpaceMark)});
  }
  steps.push_back({Action::kJoinNext, std::string(kSpaceMark)});
  return {.algorithm = Algorithm::kUnigram,
          .alphabet = Alphabet::kSpaceMarks,
          .steps = steps,
          .adds_eos = true,
          .default_eos = 1,
          .default_unknown = 2};
}

const Rule& named_rule(const Metadata& metadata, std::string_view model) {
  std::string_view name = model == "gemma4" ? model : metadata.get_or<std::string_view>(keys::kPre, "");
  if (name.empty()) {
    log_warning("{}: {} is missing, so text may be split differently than in training; convert the model again",
                metadata.source(), keys::kPre);
    name = "default";
  }
  const Rule* rule = find_rule(name);
  if (rule == nullptr) {
    fail("{}: {}: the pre-tokenizer '{}' is not supported; update khipu, or give the model's safetensors checkpoint",
         metadata.source(), keys::kPre, printable(name));
  }
  return *rule;
}

Scheme ranked_merges(const Metadata& metadata, const Rule& rule) {
  Scheme scheme = {.steps = rule.steps,
                   .merges_key = keys::kMerges,
                   .whole_words = (rule.flags & Rule::kWholeWords) != 0,
                   .whole_newlines = (rule.flags & Rule::kWholeNewlines) != 0 && !metadata.has(keys::kSteps),
                   .adds_bos = (rule.flags & Rule::kAddsBos) != 0};
  if (has_step(rule.steps, Action::kByteLevel)) {
    scheme.alphabet = Alphabet::kByteLevel;
  } else if (rule.steps.front().text == kSpaceMark) {
    scheme.alphabet = Alphabet::kSpaceMarks;
  } else if (metadata.get_or(keys::kLowercase, false)) {
    scheme.steps.push_back({Action::kLowercase});
  }
  return scheme;
}

}  // namespace

Scheme read_scheme(const Metadata& metadata) {
  const auto model = metadata.get<std::string_view>(keys::kModel);
  Scheme scheme;
  bool forces_bos = false;
  if (model == "llama") {
    scheme = sentencepiece(metadata);
  } else if (model == "bert") {
    scheme = wordpiece(metadata);
  } else if (model == "t5") {
    scheme = unigram(metadata);
  } else if (model == "gpt2" || model == "gemma4" || model == "whitespace") {
    const Rule& rule = named_rule(metadata, model);
    scheme = ranked_merges(metadata, rule);
    forces_bos = (rule.flags & Rule::kForcesBos) != 0;
  } else {
    fail("{}: {}: the tokenizer '{}' is not supported; khipu reads gpt2, llama, gemma4, bert, t5 and whitespace",
         metadata.source(), keys::kModel, printable(model));
  }

  if (metadata.has(keys::kSteps)) {
    const auto strings = metadata.get_array<std::string_view>(keys::kSteps);
    scheme.steps = keys::blaming(metadata, keys::kSteps, [&] { return steps_from_strings(strings); });
  }
  scheme.whole_words = metadata.get_or(keys::kWholeWords, scheme.whole_words);
  scheme.adds_space |=
      std::any_of(scheme.steps.begin(), scheme.steps.end(), [](const Step& step) { return prefixes(step.action); });
  // Published WordPiece files say false for both, and still expect CLS and SEP.
  if (scheme.algorithm != Algorithm::kWordPiece) {
    scheme.adds_bos = forces_bos || metadata.get_or(keys::kAddBos, scheme.adds_bos);
    scheme.adds_eos = metadata.get_or(keys::kAddEos, scheme.adds_eos);
  }
  return scheme;
}

}  // namespace khipu
