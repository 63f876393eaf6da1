// How a text becomes words, as data. One list holds what tokenizer.json calls normalizers and pre-tokenizers: each step
// rewrites or splits a stretch of text, and the later steps see each part on its own.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace khipu {

enum class Action {
  // Splitting at the matches of `pattern`, each of which...
  kIsolate,       // is a word
  kIsolateRuns,   // is a word, together with the matches that touch it
  kRemove,        // is dropped
  kKeep,          // is a word, while the text between matches is dropped
  kJoinPrevious,  // ends a word
  kJoinNext,      // starts a word
  // Rewriting.
  kReplace,      // `pattern` by `text`
  kPrepend,      // `text`
  kPrefix,       // `text`, unless it is there already
  kPrefixFirst,  // the same, but only at the start of the whole input
  kNfc,
  kNfd,
  kNfkc,
  kNfkd,
  kLowercase,
  kCharsmap,   // by `tokenizer.ggml.precompiled_charsmap`
  kByteLevel,  // into GPT-2's alphabet
};

constexpr bool splits(Action action) { return action <= Action::kJoinNext; }
constexpr bool prefixes(Action action) { return action >= Action::kPrepend && action <= Action::kPrefixFirst; }

struct Step {
  Action action = Action::kIsolate;
  std::string pattern;
  std::string text;
};

using Steps = std::vector<Step>;

// Whether the lists are the same, apart from how their patterns spell characters.
bool same_steps(const Steps& left, const Steps& right);
bool has_step(const Steps& steps, Action action);
void append_steps(const Steps& more, Steps& steps);

// The stored form has three strings for each step: action, pattern and text.
std::vector<std::string> steps_to_strings(const Steps& steps);
Steps steps_from_strings(std::span<const std::string_view> strings);

// Steps that several kinds of vocabulary share.
Step mark_spaces();
Step split_at_white_space();
Step split_at_punctuation(Action action);

struct BertOptions {
  bool clean = true;
  bool split_chinese = true;
  bool strip_accents = true;
  bool lowercase = true;
};
Steps bert_normalizer(const BertOptions& options);
Steps bert_splitter();

}  // namespace khipu
