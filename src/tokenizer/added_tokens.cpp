#include "tokenizer/added_tokens.h"

#include <algorithm>

#include "tokenizer/keys.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

namespace keys = tokenizer_keys;

bool stands_alone(std::string_view text, TextRange range) {
  return (range.begin == 0 || !is_word_character(last_character(text.substr(0, range.begin)).code)) &&
         (range.end == text.size() || !is_word_character(first_character(text.substr(range.end)).code));
}

size_t leading_space(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Character next = first_character(text.substr(size));
    if (!is_white_space(next.code)) break;
    size += next.size;
  }
  return size;
}

size_t trailing_space(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Character last = last_character(text.substr(0, text.size() - size));
    if (!is_white_space(last.code)) break;
    size += last.size;
  }
  return size;
}

}  // namespace

AddedTokens::AddedTokens(const Metadata& metadata, const Vocabulary& vocabulary) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const TokenType type = vocabulary.type(token);
    const bool control = type == TokenType::kControl || type == TokenType::kUnknown;
    const std::string_view spelling = vocabulary.spelling(token);
    if (spelling.empty() || (!control && type != TokenType::kUserDefined)) continue;
    entries_.push_back({spelling, token, control, !vocabulary.is_plain(token)});
    first_bytes_[static_cast<uint8_t>(spelling[0])] = true;
  }
  for (const auto& [key, flag] :
       {std::pair(keys::kStripLeft, &Entry::strips_left), std::pair(keys::kStripRight, &Entry::strips_right),
        std::pair(keys::kSingleWord, &Entry::single_word)}) {
    for (const Token token : vocabulary.token_list(metadata, key)) {
      const auto entry = std::partition_point(entries_.begin(), entries_.end(),
                                              [=](const Entry& other) { return other.token < token; });
      if (entry != entries_.end() && entry->token == token) (*entry).*flag = true;
    }
  }
  if (!metadata.get_or(keys::kExactTokens, false)) infer_stripping(metadata);
  std::stable_sort(entries_.begin(), entries_.end(),
                   [](const Entry& left, const Entry& right) { return left.spelling < right.spelling; });
}

// llama.cpp's files do not say which tokens absorb white space, so it goes by the model's name, and so must we.
void AddedTokens::infer_stripping(const Metadata& metadata) {
  auto name = metadata.get_or<std::string>("general.name", "");
  std::transform(name.begin(), name.end(), name.begin(), [](uint8_t letter) { return std::tolower(letter); });
  const auto pre = metadata.get_or<std::string_view>(keys::kPre, "");
  const bool is_unigram = metadata.get_or<std::string_view>(keys::kModel, "") == "t5";  // as XLM-RoBERTa's is
  const bool phi3 = name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
  const bool masked = pre.starts_with("jina-v2-") || pre == "roberta-bpe" || pre == "modern-bert" || is_unigram;
  for (Entry& entry : entries_) {
    const std::string_view spelling = entry.spelling;
    entry.strips_left = masked && (spelling == "<mask>" || spelling == "[MASK]");
    entry.strips_right = phi3 && spelling != "<unk>" && spelling != "<s>" && spelling != "<|endoftext|>";
  }
}

const AddedTokens::Entry* AddedTokens::longest_at(std::string_view text, size_t at, size_t guarded_room,
                                                  bool parse_special) const {
  const Entry* longest = nullptr;
  auto begin = entries_.begin();
  auto end = entries_.end();
  // [begin, end) are the entries that start with the `size` bytes at `at`; those that end there come first.
  for (size_t size = 1; begin != end && at + size <= text.size(); ++size) {
    const auto byte = static_cast<uint8_t>(text[at + size - 1]);
    const auto byte_of = [=](const Entry& entry) { return static_cast<uint8_t>(entry.spelling[size - 1]); };
    begin = std::partition_point(begin, end, [&](const Entry& entry) { return byte_of(entry) < byte; });
    end = std::partition_point(begin, end, [&](const Entry& entry) { return byte_of(entry) == byte; });
    if (begin == end || begin->spelling.size() != size) continue;
    const bool barred = (begin->control && !parse_special) || (begin->guarded && size > guarded_room) ||
                        (begin->single_word && !stands_alone(text, {at, at + size}));
    if (!barred) longest = &*begin;
    begin = std::partition_point(begin, end, [=](const Entry& entry) { return entry.spelling.size() == size; });
  }
  return longest;
}

std::vector<AddedTokens::Match> AddedTokens::find_all(std::string_view text, const EncodeOptions& options) const {
  std::vector<TextRange> user_text(options.user_text.begin(), options.user_text.end());
  std::erase_if(user_text, [](TextRange range) { return range.begin >= range.end; });
  std::sort(user_text.begin(), user_text.end(),
            [](TextRange left, TextRange right) { return left.begin < right.begin; });
  auto next_range = user_text.begin();

  std::vector<Match> matches;
  size_t taken = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!first_bytes_[static_cast<uint8_t>(text[at])]) continue;
    while (next_range != user_text.end() && next_range->end <= at) ++next_range;
    const size_t room = next_range == user_text.end() ? text.size() : std::max(next_range->begin, at) - at;
    const Entry* entry = longest_at(text, at, room, options.parse_special);
    if (entry == nullptr) continue;
    TextRange range = {at, at + entry->spelling.size()};
    if (entry->strips_left) range.begin -= trailing_space(text.substr(taken, at - taken));
    if (entry->strips_right) range.end += leading_space(text.substr(range.end));
    matches.push_back({entry->token, range});
    taken = range.end;
    at = taken - 1;
  }
  return matches;
}

}  // namespace khipu
