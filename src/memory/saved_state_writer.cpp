#include <algorithm>

#include "base/bytes.h"
#include "memory/digest.h"
#include "memory/saved_format.h"

namespace khipu {

class StateWriter {
 public:
  using Write = std::function<void(std::span<const std::byte>)>;

  // Without `write` it only counts.
  StateWriter(const SequenceViews& sequences, SavedPart part, const Write* write)
      : sequences_(sequences), part_(part), write_(write) {}

  size_t write_all(StateIdentity identity, size_t total_bytes) {
    put_value(SavedHeader{.part = part_, .bytes = total_bytes, .identity = identity, .sequences = sequences_.size()});
    for (const auto& [id, sequence] : sequences_) put_sequence(id, *sequence);
    put_value(checksum_.digest());
    return bytes_;
  }

 private:
  struct Base {
    int id = -1;
    int pages = 0;
  };

  void put(std::span<const std::byte> bytes) {
    bytes_ += bytes.size();
    if (write_ == nullptr || bytes.empty()) return;
    checksum_.add(bytes);
    (*write_)(bytes);
  }

  template <class T>
  void put_value(const T& value) {
    put(std::as_bytes(std::span(&value, 1)));
  }

  // The earlier sequence that shares the most leading pages, so that forks are saved, and come back, as forks.
  Base base_of(int id, const Sequence& sequence) const {
    const std::vector<Table>& tables = sequence.memory().layout().tables;
    const auto kept_whole = std::find_if(tables.begin() + kFirstSequenceTable, tables.end(),
                                         [](const Table& table) { return table.retention == Window{}; });
    Base best;
    if (part_ != SavedPart::kWhole || kept_whole == tables.end()) return best;
    const auto full_pages = [table = static_cast<int>(kept_whole - tables.begin())](const Sequence& of) {
      return of.pages(table).first(of.length() / kPageRows);
    };
    const std::span<const Page> own = full_pages(sequence);
    for (auto other = sequences_.begin(); other->first != id; ++other) {
      const auto shared = static_cast<int>(std::ranges::mismatch(own, full_pages(*other->second)).in1 - own.begin());
      if (shared > best.pages) best = {other->first, shared};
    }
    return best;
  }

  int first_window_page(const Sequence& sequence, int table) const {
    const int least = part_ == SavedPart::kWhole ? 0 : sequence.first_live_page(table);
    int page = divide_up(sequence.length(), kPageRows);
    while (page > least && sequence.pages(table)[page - 1]) --page;
    return page;
  }

  void put_sequence(int id, const Sequence& sequence) {
    const Memory& memory = sequence.memory();
    const bool whole = part_ == SavedPart::kWhole;
    const Base base = base_of(id, sequence);
    const int source_rows = whole && sequence.source() ? sequence.source()->rows : 0;
    put_value(SavedSequence{.id = id,
                            .length = static_cast<uint32_t>(sequence.length()),
                            .digest = sequence.digest(sequence.length()),
                            .source_digest = sequence.digest(0),
                            .source_rows = static_cast<uint32_t>(source_rows),
                            .base = base.id});
    if (whole) {
      put(std::as_bytes(sequence.tokens()));
      put(std::as_bytes(sequence.positions()));
      put(std::as_bytes(std::span(sequence.digests_)));
    }
    put_rows(sequence, kSourceTable, 0, source_rows);
    for (int table = kFirstSequenceTable; table < memory.tables(); ++table) {
      const Table& declared = memory.layout().tables[table];
      if (!saves_table(part_, declared)) continue;
      const int first = kPageRows * (declared.retention == Window{} ? base.pages : first_window_page(sequence, table));
      put_value(static_cast<uint32_t>(first));
      put_rows(sequence, table, first, sequence.length());
    }
    if (!sequence.state()) return;
    write_ == nullptr ? void(bytes_ += memory.layout().state_bytes)
                      : put(memory.contents(Memory::kState, sequence.state(), page_));
  }

  void put_rows(const Sequence& sequence, int table, int first, int end) {
    const Table& declared = sequence.memory().layout().tables[table];
    if (write_ == nullptr) {
      bytes_ += declared.bytes_of_rows(first, end);
      return;
    }
    for (int start = first; start < end; start += kPageRows) {
      const int stop = std::min(start + kPageRows, end);
      const std::byte* page = sequence.memory().contents(table, sequence.pages(table)[start / kPageRows], page_).data();
      buffer_.resize(declared.bytes_of_rows(start, stop));
      for (int row = start; row < stop; ++row) {
        sequence.memory().codec().read(table, page, row, buffer_.data() + declared.bytes_of_rows(start, row));
      }
      put(buffer_);
    }
  }

  const SequenceViews& sequences_;
  SavedPart part_;
  const Write* write_;
  size_t bytes_ = 0;
  Digester checksum_;
  std::vector<std::byte> buffer_, page_;
};

size_t saved_size(const SequenceViews& sequences, SavedPart part) {
  return StateWriter(sequences, part, nullptr).write_all({}, 0);
}

void save_state(const SequenceViews& sequences, SavedPart part, StateIdentity identity,
                const std::function<void(std::span<const std::byte>)>& write) {
  StateWriter(sequences, part, &write).write_all(identity, saved_size(sequences, part));
}

}  // namespace khipu
