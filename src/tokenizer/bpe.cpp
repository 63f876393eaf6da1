// Byte-pair encoding: a word starts as characters, and the best pair of neighbours is joined until none can be. Ties go
// to the leftmost. A queue of pairs keeps this at n log n, however long the word.
#include <algorithm>
#include <bit>
#include <bitset>

#include "formats/printable.h"
#include "tokenizer/keys.h"
#include "tokenizer/unicode.h"
#include "tokenizer/word_encoder.h"

namespace khipu {
namespace {

constexpr uint32_t kNoRank = UINT32_MAX;

struct Merge {
  uint32_t rank = kNoRank;  // lower goes first
  Token result = kNoToken;
};

// The merges by pair of tokens, with open addressing.
class MergeTable {
 public:
  explicit MergeTable(size_t count = 0) : entries_(count + count / 2 + 1) {}

  void set(Token left, Token right, Merge merge) { entries_[place(left, right)] = {left, right, merge}; }
  Merge get(Token left, Token right) const { return entries_[place(left, right)].merge; }
  void prefetch(Token left, Token right) const { __builtin_prefetch(&entries_[home(left, right)]); }

 private:
  struct Entry {
    Token left = kNoToken;
    Token right = kNoToken;
    Merge merge;
  };

  size_t home(Token left, Token right) const {
    const uint64_t pair = uint64_t{static_cast<uint32_t>(left)} << 23 ^ static_cast<uint32_t>(right);
    return (pair * 0x9e3779b97f4a7c15 >> 32) * entries_.size() >> 32;
  }

  size_t place(Token left, Token right) const {
    size_t at = home(left, right);
    while (entries_[at].left != kNoToken && (entries_[at].left != left || entries_[at].right != right)) {
      if (++at == entries_.size()) at = 0;
    }
    return at;
  }

  std::vector<Entry> entries_;
};

// Hands out the lowest key first. Popping a million keys from a heap misses the cache at every level, so the keys that
// have gathered are sorted in one go whenever the last batch is used up.
class PairQueue {
 public:
  bool empty() const { return next_ == batch_.size() && heap_.empty(); }

  void push(uint64_t key) {
    heap_.push_back(key);
    std::push_heap(heap_.begin(), heap_.end(), std::greater());
  }

  uint64_t pop() {
    if (next_ == batch_.size()) {
      batch_.swap(heap_);
      heap_.clear();
      // A run of one character gives its pairs in order.
      if (!std::ranges::is_sorted(batch_)) std::ranges::sort(batch_);
      next_ = 0;
    }
    if (heap_.empty() || batch_[next_] < heap_.front()) return batch_[next_++];
    std::pop_heap(heap_.begin(), heap_.end(), std::greater());
    const uint64_t key = heap_.back();
    heap_.pop_back();
    return key;
  }

 private:
  std::vector<uint64_t> batch_;
  size_t next_ = 0;
  std::vector<uint64_t> heap_;
};

// Higher scores give lower ranks.
uint32_t rank_of_score(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // makes -0 equal to 0
  return (bits >> 31) != 0 ? bits : 0x7fffffffU - bits;
}

class Bpe final : public WordEncoder {
 public:
  Bpe(const Metadata& metadata, const Scheme& scheme, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        by_score_(scheme.algorithm == Algorithm::kMergeByScore),
        byte_level_(scheme.alphabet == Alphabet::kByteLevel),
        whole_words_(scheme.whole_words),
        whole_newlines_(scheme.whole_newlines) {
    if (by_score_) {
      scores_ = vocabulary.scores(metadata);
    } else {
      read_merges(metadata, scheme.merges_key);
    }
    for (size_t code = 0; code < first_letters_.size(); ++code) {
      std::string letter;
      append_character(code, letter);
      first_letters_[code] = vocabulary.find_plain(letter);
    }
    if (!byte_level_) note_neighbours();
  }

  Sink writing_to(std::vector<Token>& tokens) const override {
    return [this, &tokens, work = Work()](std::string_view word) mutable { encode(word, work, tokens); };
  }

 private:
  struct Symbol {
    Token token;     // kNoToken for a character that the vocabulary lacks
    uint32_t begin;  // in the word
    int32_t previous;
    int32_t next;
    Merge merge;  // with the next symbol
  };
  struct Work {
    std::vector<Symbol> symbols;  // the last one only marks the end
    PairQueue pairs;              // rank in the high half, symbol in the low
    bool after_unknown = false;
  };

  void read_merges(const Metadata& metadata, std::string_view key) {
    const auto merges = metadata.get_array<std::string_view>(key);
    merges_ = MergeTable(merges.size());
    constexpr size_t kBatch = 32;
    std::array<std::string, kBatch> joined;
    std::vector<std::string_view> spellings;  // left, right and joined, for each merge of the batch
    std::vector<Token> tokens;
    for (size_t first = 0; first < merges.size(); first += kBatch) {
      spellings.clear();
      for (size_t rank = first; rank < std::min(first + kBatch, merges.size()); ++rank) {
        const size_t space = merges[rank].find(' ', 1);
        if (space == std::string_view::npos) {
          fail("{}: {}: entry {} is '{}', expected two tokens and a space; the file is damaged, so convert it again",
               metadata.source(), key, rank, printable(merges[rank]));
        }
        spellings.push_back(merges[rank].substr(0, space));
        spellings.push_back(merges[rank].substr(space + 1));
        spellings.emplace_back(joined[rank - first].assign(merges[rank]).erase(space, 1));
      }
      vocabulary_.find_each(spellings, tokens);
      for (size_t i = 0; i < tokens.size(); i += 3) merges_.prefetch(tokens[i], tokens[i + 1]);
      for (size_t i = 0; i < tokens.size(); i += 3) {
        if (std::min({tokens[i], tokens[i + 1], tokens[i + 2]}) == kNoToken || !vocabulary_.is_plain(tokens[i + 2]))
          continue;
        merges_.set(tokens[i], tokens[i + 1], {static_cast<uint32_t>(first + i / 3), tokens[i + 2]});
      }
    }
  }

  static size_t pair_at(std::string_view text, size_t at) {
    return static_cast<uint8_t>(text[at - 1]) << 8 | static_cast<uint8_t>(text[at]);
  }

  // SentencePiece takes a whole text as one word. It can be cut wherever two bytes meet that no token has together.
  void note_neighbours() {
    for (Token token = 0; token < vocabulary_.size(); ++token) {
      if (!vocabulary_.is_plain(token)) continue;
      const std::string_view spelling = vocabulary_.spelling(token);
      for (size_t at = 1; at < spelling.size(); ++at) neighbours_[pair_at(spelling, at)] = true;
    }
  }

  void encode(std::string_view word, Work& work, std::vector<Token>& tokens) const {
    if (whole_words_ || (whole_newlines_ && word[0] == '\n')) {
      if (const Token whole = vocabulary_.find_plain(word); whole != kNoToken) return tokens.push_back(whole);
    }
    work.after_unknown = false;
    if (byte_level_) work.symbols.reserve(word.size() + 1);
    for (size_t at = 0; at < word.size();) {
      const Character next = first_character(word.substr(at));
      const Token token = next.code < first_letters_.size() ? first_letters_[next.code]
                                                            : vocabulary_.find_plain(word.substr(at, next.size));
      // A byte-level vocabulary has no unknown token. A byte that it lacks is dropped, and its neighbours meet.
      if (token != kNoToken || !byte_level_) add_symbol(token, at, work);
      at += next.size;
      if (at == word.size() || (!byte_level_ && !neighbours_[pair_at(word, at)])) {
        add_symbol(kNoToken, at, work);
        merge_symbols(word, work);
        write_symbols(word, work, tokens);
      }
    }
  }

  static void add_symbol(Token token, size_t begin, Work& work) {
    const auto index = static_cast<int32_t>(work.symbols.size());
    work.symbols.push_back({token, static_cast<uint32_t>(begin), index - 1, index + 1, {}});
  }

  void merge_symbols(std::string_view word, Work& work) const {
    std::vector<Symbol>& symbols = work.symbols;
    const auto end = static_cast<int32_t>(symbols.size()) - 1;
    const auto consider = [&](int32_t index) {
      Symbol& left = symbols[index];
      left.merge = left.next == end ? Merge() : find_merge(word, left, symbols);
      if (left.merge.rank != kNoRank) work.pairs.push(uint64_t{left.merge.rank} << 32 | index);
    };
    for (int32_t index = 0; index < end; ++index) consider(index);
    while (!work.pairs.empty()) {
      const uint64_t best = work.pairs.pop();
      const auto index = static_cast<int32_t>(best);
      Symbol& left = symbols[index];
      if (left.merge.rank != best >> 32) continue;  // one of the two has changed since
      Symbol& right = symbols[left.next];
      right.merge = {};
      left.token = left.merge.result;
      left.next = right.next;
      symbols[left.next].previous = index;
      consider(index);
      if (left.previous >= 0) consider(left.previous);
    }
  }

  Merge find_merge(std::string_view word, const Symbol& left, const std::vector<Symbol>& symbols) const {
    const Symbol& right = symbols[left.next];
    if (!by_score_) return merges_.get(left.token, right.token);
    const Token joined = vocabulary_.find_plain(word.substr(left.begin, symbols[right.next].begin - left.begin));
    return joined == kNoToken ? Merge() : Merge{rank_of_score(scores_[joined]), joined};
  }

  void write_symbols(std::string_view word, Work& work, std::vector<Token>& tokens) const {
    for (size_t index = 0; index + 1 < work.symbols.size(); index = work.symbols[index].next) {
      const Symbol& symbol = work.symbols[index];
      bool known = symbol.token != kNoToken;
      if (known) {
        tokens.push_back(symbol.token);
      } else {
        known =
            vocabulary_.append_bytes(word.substr(symbol.begin, work.symbols[symbol.next].begin - symbol.begin), tokens);
      }
      // A run of unknown characters is one token.
      if (!known && !work.after_unknown && vocabulary_.unknown() != kNoToken) tokens.push_back(vocabulary_.unknown());
      work.after_unknown = !known;
    }
    work.symbols.clear();
  }

  const Vocabulary& vocabulary_;
  bool by_score_;
  bool byte_level_;
  bool whole_words_;
  bool whole_newlines_;
  MergeTable merges_;
  std::vector<float> scores_;
  std::array<Token, 512> first_letters_;  // by code; covers the byte-level alphabet
  std::bitset<size_t{256} * 256> neighbours_;
};

}  // namespace

std::unique_ptr<WordEncoder> make_bpe(const Metadata& metadata, const Scheme& scheme, const Vocabulary& vocabulary) {
  return std::make_unique<Bpe>(metadata, scheme, vocabulary);
}

}  // namespace khipu
