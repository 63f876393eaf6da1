#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "memory/digest.h"
#include "memory/saved_format.h"

namespace khipu {
namespace {

constexpr size_t kChecksumBytes = sizeof(uint64_t);

void expect(bool holds, const char* otherwise) {
  if (!holds) fail("the saved state is damaged: {}", otherwise);
}

SavedHeader checked_header(std::span<const std::byte> bytes, const RestoreOptions& options) {
  const std::span<const std::byte> magic = std::as_bytes(std::span(kSavedStateMagic));
  if (bytes.size() < magic.size() || !std::ranges::equal(magic, bytes.first(magic.size()))) {
    fail("this is not a state that khipu saved");
  }
  expect(bytes.size() >= sizeof(SavedHeader), "it ends inside its header");
  const auto header = load_unaligned<SavedHeader>(bytes.data());
  if (header.version != kSavedStateVersion) {
    fail("the saved state has format version {}, and this release reads version {}; use a later release",
         header.version, kSavedStateVersion);
  }
  if (header.bytes > bytes.size())
    fail("the saved state is cut short: it has {} of {} bytes", bytes.size(), header.bytes);
  expect(header.bytes >= sizeof header + kChecksumBytes, "its size is too small");
  const size_t body = header.bytes - kChecksumBytes;
  expect(digest_bytes(bytes.first(body)) == load_unaligned<uint64_t>(&bytes[body]), "its checksum does not match");
  if (header.identity.model != options.identity.model) fail("the state was saved from another model");
  if (header.identity.settings != options.identity.settings) {
    fail("the state was saved with other settings; the cache types, RoPE settings and overrides must be the same");
  }
  if (header.part != options.part) {
    fail("the state was saved {}, and must be restored so", header.part == SavedPart::kWhole ? "whole" : "in part");
  }
  return header;
}

}  // namespace

// The checksum finds accidents. Every count is still checked, so that no bytes can make it read or write astray.
class StateReader {
 public:
  StateReader(std::span<const std::byte> body, Memory& memory, const RestoreOptions& options)
      : rest_(body), memory_(memory), options_(options) {}

  std::map<int, Sequence> read_all(uint64_t count) {
    for (; count > 0; --count) {
      const auto saved = take_value<SavedSequence>();
      expect(saved.id >= 0 && !restored_.contains(saved.id), "a sequence's id is not valid");
      const uint32_t longest = std::max(saved.length, saved.source_rows);
      if (longest > static_cast<uint32_t>(options_.max_length)) {
        fail("the saved sequence has {} tokens, which exceed the context length of {}", longest, options_.max_length);
      }
      Sequence sequence = options_.part == SavedPart::kWhole ? take_text(saved) : start_of_longer(saved);
      take_contents(saved, sequence);
      restored_.emplace(saved.id, std::move(sequence));
    }
    expect(rest_.empty(), "it goes on after its last sequence");
    return std::move(restored_);
  }

 private:
  const std::byte* take(size_t bytes) {
    expect(bytes <= rest_.size(), "it ends inside a sequence");
    return std::exchange(rest_, rest_.subspan(bytes)).data();
  }

  template <class T>
  T take_value() {
    return load_unaligned<T>(take(sizeof(T)));
  }

  template <class T>
  std::vector<T> take_values(size_t count) {
    const std::byte* bytes = take(count * sizeof(T));
    std::vector<T> values(count);
    std::copy_n(bytes, count * sizeof(T), reinterpret_cast<std::byte*>(values.data()));
    return values;
  }

  void take_rows(int table, int first, int end, std::vector<Page>& pages) {
    const Table& declared = memory_.layout().tables[table];
    const std::byte* bytes = take(declared.bytes_of_rows(first, end));
    pages.resize(divide_up(end, kPageRows));
    for (int row = first; row < end; bytes += declared.row_bytes(row++)) {
      Page& page = pages[row / kPageRows];
      if (row % kPageRows == 0) page = memory_.take_page(table);
      memory_.codec().write(table, bytes, page.get(), row);
    }
  }

  Sequence take_text(const SavedSequence& saved) {
    Sequence sequence(memory_);
    sequence.tokens_ = take_values<Token>(saved.length);
    sequence.positions_ = take_values<int>(saved.length);
    sequence.digests_ = take_values<uint64_t>(saved.length);
    const std::vector<int>& positions = sequence.positions_;
    expect(std::ranges::is_sorted(positions) &&
               (positions.empty() || (positions.front() >= 0 && positions.back() <= kMaxPosition)),
           "its positions are out of order or range");
    for (int row = 0; row < std::ssize(positions) && memory_.layout().has_strides(); ++row) {
      expect(positions[row] == row, "its positions have gaps, which compressed rows do not allow");
    }
    sequence.positions_.resize(round_up(saved.length, kPageRows));
    if (saved.source_rows > 0) {
      expect(memory_.layout().tables[kSourceTable].page_bytes > 0, "it has an encoder's rows, and the model has none");
      Source source{.rows = static_cast<int>(saved.source_rows), .digest = saved.source_digest};
      take_rows(kSourceTable, 0, source.rows, source.pages);
      sequence.source_ = std::make_shared<const Source>(std::move(source));
    }
    return sequence;
  }

  Sequence start_of_longer(const SavedSequence& saved) const {
    const auto length = static_cast<int>(saved.length);
    const Sequence* longer = options_.longer ? options_.longer(saved.id) : nullptr;
    Sequence sequence = longer == nullptr ? Sequence(memory_) : *longer;
    if (sequence.length() < length || sequence.digest(length) != saved.digest) {
      fail("a partial state can be restored only into a sequence that starts with its {} tokens", length);
    }
    sequence.cut(length);
    return sequence;
  }

  void take_contents(const SavedSequence& saved, Sequence& sequence) {
    for (int table = kFirstSequenceTable; table < memory_.tables(); ++table) {
      const Table& declared = memory_.layout().tables[table];
      if (!saves_table(options_.part, declared)) continue;
      const auto first = take_value<uint32_t>();
      expect(first <= saved.length && first % kSavedRowUnit == 0, "a run of rows starts in the wrong place");
      if (declared.retention == Window{} && first > 0) {
        const auto base = restored_.find(saved.base);
        expect(base != restored_.end() && base->second.length() >= static_cast<int>(first), "rows are missing");
        const std::span<const Page> shared = base->second.pages(table).first(first / kPageRows);
        sequence.pages_[table].assign(shared.begin(), shared.end());
      }
      take_rows(table, static_cast<int>(first), sequence.length(), sequence.pages_[table]);
    }
    expect(sequence.holds_rows_for(sequence.length()), "rows inside a window are missing");
    sequence.release_behind_windows();
    const size_t state_bytes = memory_.layout().state_bytes;
    if (saved.length == 0 || state_bytes == 0) return;
    const std::byte* state = take(state_bytes);
    sequence.state_ = memory_.take_state();
    std::copy_n(state, state_bytes, sequence.state_.get());
  }

  std::span<const std::byte> rest_;
  Memory& memory_;
  const RestoreOptions& options_;
  std::map<int, Sequence> restored_;
};

RestoredState restore_state(std::span<const std::byte> bytes, Memory& memory, const RestoreOptions& options) {
  const SavedHeader header = checked_header(bytes, options);
  const auto body = bytes.subspan(sizeof header, header.bytes - sizeof header - kChecksumBytes);
  return {StateReader(body, memory, options).read_all(header.sequences), header.bytes};
}

}  // namespace khipu
