// Calls on sequences. Callers speak of positions, and a Sequence of rows.
#include "api/context.h"

using namespace khipu;
using namespace khipu::api;

namespace {

struct Range {
  khipu_position first;
  khipu_position end;

  bool is_everything() const { return first <= 0 && end < 0; }
  int first_row(const Sequence& sequence) const { return rows_before(sequence, first); }
  int end_row(const Sequence& sequence) const { return end < 0 ? sequence.length() : rows_before(sequence, end); }

  static int rows_before(const Sequence& sequence, khipu_position position) {
    const std::span<const int> positions = sequence.positions();
    return static_cast<int>(std::ranges::lower_bound(positions, position) - positions.begin());
  }
};

// A changed copy. The caller swaps it in once nothing more can fail.
Sequence edited(const khipu_context& self, khipu_sequence id, const std::function<void(Sequence&)>& edit) {
  Sequence copy = self.sequence(id);
  try {
    edit(copy);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& refusal) {
    fail_with(KHIPU_REFUSED, "sequence {}: {}", id, refusal.what());
  }
  return copy;
}

void put(khipu_context& self, khipu_sequence id, Sequence sequence) {
  Sequences changed;
  changed.emplace(id, std::move(sequence));
  self.replace(std::move(changed));
}

Sequence without(const khipu_context& self, khipu_sequence id, Range range) {
  return edited(self, id, [&](Sequence& copy) {
    if (range.is_everything()) copy = self.empty;
    copy.erase(range.first_row(copy), range.end_row(copy));
  });
}

void reposition(khipu_context& self, khipu_sequence id, Range range, const std::function<int64_t(int)>& move) {
  put(self, id,
      edited(self, id, [&](Sequence& copy) { copy.reposition(range.first_row(copy), range.end_row(copy), move); }));
}

int rows_up_to(const Sequence& sequence, size_t limit) {
  return static_cast<int>(std::min<size_t>(limit, sequence.length()));
}

}  // namespace

khipu_status khipu_sequence_clear(khipu_context* context) {
  return with_turn(context, [](khipu_context& self) { self.sequences.clear(); });
}

khipu_status khipu_sequence_keep(khipu_context* context, khipu_sequence sequence) {
  return with_turn(context, [&](khipu_context& self) {
    self.check_id(sequence);
    std::erase_if(self.sequences, [&](const auto& entry) { return entry.first != sequence; });
  });
}

khipu_status khipu_sequence_remove(khipu_context* context, khipu_sequence sequence, khipu_position first,
                                   khipu_position end) {
  return with_turn(context, [&](khipu_context& self) {
    if (sequence != KHIPU_ALL_SEQUENCES) return put(self, sequence, without(self, sequence, {first, end}));
    Sequences changed;
    for (const auto& entry : self.sequences) changed.emplace(entry.first, without(self, entry.first, {first, end}));
    self.replace(std::move(changed));
  });
}

khipu_status khipu_sequence_copy(khipu_context* context, khipu_sequence from, khipu_sequence to, khipu_position first,
                                 khipu_position end) {
  return with_turn(context, [&](khipu_context& self) {
    self.check_id(to);
    if (from == to) return;
    const Range range{first, end};
    put(self, to, edited(self, from, [&](Sequence& copy) {
          const bool is_empty = range.end_row(copy) <= range.first_row(copy);
          copy.erase(is_empty ? 0 : range.end_row(copy), copy.length());
          copy.erase(0, range.first_row(copy));
        }));
  });
}

khipu_status khipu_sequence_add(khipu_context* context, khipu_sequence sequence, khipu_position first,
                                khipu_position end, int32_t distance) {
  return with_turn(context, [&](khipu_context& self) {
    reposition(self, sequence, {first, end}, [&](int position) { return int64_t{position} + distance; });
  });
}

khipu_status khipu_sequence_divide(khipu_context* context, khipu_sequence sequence, khipu_position first,
                                   khipu_position end, int32_t divisor) {
  return with_turn(context, [&](khipu_context& self) {
    check_range(divisor, 1, INT32_MAX, "divisor");
    reposition(self, sequence, {first, end}, [&](int position) { return position / divisor; });
  });
}

khipu_status khipu_sequence_positions(const khipu_context* context, khipu_sequence sequence, khipu_position* lowest,
                                      khipu_position* highest) {
  return with_turn(context, [&](const khipu_context& self) {
    const Sequence& held = self.sequence(sequence);
    if (lowest != nullptr) *lowest = held.length() == 0 ? -1 : held.positions()[held.first_held_row()];
    if (highest != nullptr) *highest = held.next_position() - 1;
  });
}

khipu_status khipu_sequence_length(const khipu_context* context, khipu_sequence sequence, size_t* length) {
  return with_turn(context,
                   [&](const khipu_context& self) { required(length, "length") = self.sequence(sequence).length(); });
}

khipu_status khipu_sequence_tokens(const khipu_context* context, khipu_sequence sequence, khipu_token* tokens,
                                   size_t capacity, size_t* count) {
  return with_turn(context, [&](const khipu_context& self) {
    write_numbers(self.sequence(sequence).tokens(), tokens, capacity, count);
  });
}

khipu_status khipu_sequence_list(const khipu_context* context, khipu_sequence* sequences, size_t capacity,
                                 size_t* count) {
  return with_turn(context, [&](const khipu_context& self) {
    std::vector<khipu_sequence> ids;
    ids.reserve(self.sequences.size());
    for (const auto& entry : self.sequences) ids.push_back(entry.first);
    write_numbers(ids, sequences, capacity, count);
  });
}

khipu_status khipu_sequence_mark(khipu_context* context, khipu_sequence sequence) {
  return with_turn(context, [&](khipu_context& self) {
    if (self.sequence(sequence).length() > 0) self.sequences.at(sequence).mark();
  });
}

khipu_status khipu_sequence_resumable(const khipu_context* context, khipu_sequence sequence, size_t limit,
                                      size_t* length) {
  return with_turn(context, [&](const khipu_context& self) {
    const Sequence& held = self.sequence(sequence);
    required(length, "length") = held.resumable(rows_up_to(held, limit));
  });
}

khipu_status khipu_sequence_rewind(khipu_context* context, khipu_sequence sequence, size_t limit, size_t* length) {
  return with_turn(context, [&](khipu_context& self) {
    size_t& result = required(length, "length");
    put(self, sequence, edited(self, sequence, [&](Sequence& copy) { copy.rewind(rows_up_to(copy, limit)); }));
    result = self.sequence(sequence).length();
  });
}
