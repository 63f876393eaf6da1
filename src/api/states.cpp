// Saving and restoring, in buffers and in files.
#include "api/context.h"
#include "base/files.h"
#include "base/mapping.h"
#include "models/identity.h"

using namespace khipu;
using namespace khipu::api;

namespace {

StateIdentity identity_of(const khipu_context& self) {
  if (!self.identity) self.identity = state_identity(self.model, self.settings.model);
  return *self.identity;
}

// What a call saves, or restores into.
class Selection {
 public:
  Selection(const khipu_context& context, khipu_sequence sequence, khipu_state_part part)
      : context_(context),
        sequence_(sequence),
        part_(part == KHIPU_STATE_WHOLE ? SavedPart::kWhole : SavedPart::kUnrecoverable) {
    check_range(part, KHIPU_STATE_WHOLE, KHIPU_STATE_PARTIAL, "part");
    if (!is_all()) context.check_id(sequence);
  }

  bool is_all() const { return sequence_ == KHIPU_ALL_SEQUENCES; }
  size_t size() const { return saved_size(views(), part_); }
  void save(const std::function<void(std::span<const std::byte>)>& write) const {
    save_state(views(), part_, identity_of(context_), write);
  }

  // New sequences under the ids that they are to have. The context is not changed yet.
  RestoredState read(std::span<const std::byte> bytes, Memory& memory) const {
    const RestoreOptions options{.identity = identity_of(context_),
                                 .part = part_,
                                 .max_length = context_.engine.options().context_length,
                                 .longer = [this](int id) { return longer(id); }};
    RestoredState state = blaming(KHIPU_BAD_STATE, [&] { return restore_state(bytes, memory, options); });
    if (is_all()) {
      check_ids(state.sequences);
    } else {
      rename(state.sequences);
    }
    return state;
  }

 private:
  SequenceViews views() const {
    if (!is_all()) return {{sequence_, &context_.sequence(sequence_)}};
    SequenceViews all;
    for (const auto& [id, sequence] : context_.sequences) all.emplace(id, &sequence);
    return all;
  }

  const Sequence* longer(int saved_id) const {
    const khipu_sequence id = is_all() ? saved_id : sequence_;
    return context_.allows(id) ? &context_.sequence(id) : nullptr;
  }

  void check_ids(const Sequences& restored) const {
    for (const auto& entry : restored) {
      if (context_.allows(entry.first)) continue;
      fail_with(KHIPU_BAD_STATE, "the state has sequence {}, and this context's ids are from 0 to {}", entry.first,
                context_.highest_id());
    }
  }

  void rename(Sequences& restored) const {
    if (restored.size() != 1) {
      fail_with(KHIPU_BAD_STATE, "the state has {} sequences, so restore it to KHIPU_ALL_SEQUENCES", restored.size());
    }
    auto only = restored.extract(restored.begin());
    only.key() = sequence_;
    restored.insert(std::move(only));
  }

  const khipu_context& context_;
  khipu_sequence sequence_;
  SavedPart part_;
};

void adopt(khipu_context& self, const Selection& selection, Sequences restored) {
  if (selection.is_all()) self.sequences.clear();
  self.replace(std::move(restored));
}

}  // namespace

khipu_status khipu_state_size(const khipu_context* context, khipu_sequence sequence, khipu_state_part part,
                              size_t* size) {
  return with_turn(context,
                   [&](const khipu_context& self) { required(size, "size") = Selection(self, sequence, part).size(); });
}

khipu_status khipu_state_save(const khipu_context* context, khipu_sequence sequence, khipu_state_part part, void* bytes,
                              size_t capacity, size_t* size) {
  return with_turn(context, [&](const khipu_context& self) {
    const Selection selection(self, sequence, part);
    std::byte* next = array_of(static_cast<std::byte*>(bytes), capacity, "bytes").data();
    check_capacity(required(size, "size") = selection.size(), capacity);
    selection.save([&](std::span<const std::byte> piece) { next = std::ranges::copy(piece, next).out; });
  });
}

khipu_status khipu_state_restore(khipu_context* context, khipu_sequence sequence, khipu_state_part part,
                                 const void* bytes, size_t size, size_t* used) {
  return with_turn(context, [&](khipu_context& self) {
    const Selection selection(self, sequence, part);
    RestoredState state =
        selection.read(array_of(static_cast<const std::byte*>(bytes), size, "bytes"), self.engine.memory());
    adopt(self, selection, std::move(state.sequences));
    if (used != nullptr) *used = state.bytes;
  });
}

khipu_status khipu_state_save_file(const khipu_context* context, khipu_sequence sequence, khipu_state_part part,
                                   const char* path) {
  return with_turn(context, [&](const khipu_context& self) {
    const Selection selection(self, sequence, part);
    const std::string_view name = required_text(path, "path");
    blaming(KHIPU_FILE_ERROR, [&] {
      OutputFile file(name);
      selection.save([&](std::span<const std::byte> piece) { file.write(piece); });
      file.commit();
    });
  });
}

khipu_status khipu_state_restore_file(khipu_context* context, khipu_sequence sequence, khipu_state_part part,
                                      const char* path) {
  return with_turn(context, [&](khipu_context& self) {
    const Selection selection(self, sequence, part);
    const std::string_view name = required_text(path, "path");
    const Mapping file = blaming(KHIPU_FILE_ERROR, [&] { return Mapping::of_file(name); });
    try {
      RestoredState state = selection.read(file.bytes(), self.engine.memory());
      if (state.bytes != file.size())
        fail_with(KHIPU_BAD_STATE, "{} bytes follow the state", file.size() - state.bytes);
      adopt(self, selection, std::move(state.sequences));
    } catch (const Failure& failure) {
      fail_with(failure.status(), "{}: {}", name, failure.what());
    }
  });
}
