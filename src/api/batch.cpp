#include "api/batch.h"

#include <cmath>

namespace khipu::api {
namespace {

void check_shape(const khipu_batch& given, BatchUse use) {
  const auto refuse = [](std::string_view rule) { fail_with(KHIPU_INVALID_BATCH, "a batch {}", rule); };
  if (given.count == 0) refuse("must have at least one token");
  if (given.count > INT32_MAX) refuse(fmt::format("may have at most {} tokens, not {}", INT32_MAX, given.count));
  if (given.tokens == nullptr && given.embeddings == nullptr) refuse("needs `tokens` or `embeddings`");
  if (given.tokens != nullptr && given.embeddings != nullptr) refuse("cannot have both `tokens` and `embeddings`");
  if (use == BatchUse::kEmbed && (given.embeddings || given.positions || given.outputs)) {
    refuse("to embed cannot have `embeddings`, `positions` or `outputs`");
  }
}

const Plan& plan_for(const Network& network, BatchUse use) {
  if (use == BatchUse::kEncode && !network.encoder) fail_with(KHIPU_REFUSED, "this model has no encoder");
  return use != BatchUse::kDecode && network.encoder ? *network.encoder : network.main();
}

// Takes the tokens one by one.
class BatchReader {
 public:
  BatchReader(const khipu_context& context, const khipu_batch& given, BatchUse use)
      : context_(context), given_(given), use_(use), plan_(plan_for(context.engine.network(), use)) {}

  std::vector<Strand> read() && {
    for (; index_ < static_cast<int>(given_.count); ++index_) {
      Strand& strand = find_strand();
      // An encoder's input is whole, and replaces what the sequence has.
      const Sequence& held = use_ == BatchUse::kDecode ? context_.sequence(strand.sequence) : context_.empty;
      check_room(strand, held);
      add_position(strand, held);
      add_segment(strand);
      add_content(strand);
      strand.indices.push_back(index_);
    }
    return std::move(strands_);
  }

 private:
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> rule, Args&&... args) const {
    fail_with(KHIPU_INVALID_BATCH, "token {} of the batch: {}", index_, fmt::format(rule, std::forward<Args>(args)...));
  }

  Strand& find_strand() {
    const khipu_sequence id = given_.sequences == nullptr ? 0 : given_.sequences[index_];
    const khipu_sequence highest = use_ == BatchUse::kEmbed ? INT32_MAX : context_.highest_id();
    if (id < 0 || id > highest) refuse("its sequence must be from 0 to {}, not {}", highest, id);
    const auto [place, is_new] = places_.try_emplace(id, strands_.size());
    if (!is_new) return strands_[place->second];
    if (use_ == BatchUse::kDecode && context_.engine.network().encoder && !context_.sequence(id).source()) {
      refuse("sequence {} has no source; encode its input first", id);
    }
    return strands_.emplace_back(Strand{.sequence = id});
  }

  void check_room(const Strand& strand, const Sequence& held) const {
    const int limit = context_.engine.options().context_length;
    if (held.length() + std::ssize(strand.tokens) < limit) return;
    fail_with(KHIPU_CONTEXT_FULL, "token {} of the batch: sequence {} would outgrow the context length of {}", index_,
              strand.sequence, limit);
  }

  void add_position(Strand& strand, const Sequence& held) const {
    const int next = strand.positions.empty() ? held.next_position() : strand.positions.back() + 1;
    const int position = given_.positions == nullptr ? next : given_.positions[index_];
    if (position != next && held.length() + strand.positions.size() > 0) {
      refuse("sequence {} ends at position {}, so it must go on at {}, not {}", strand.sequence, next - 1, next,
             position);
    }
    if (position < 0 || position >= plan_.known_positions) {
      refuse("its position must be from 0 to {}, not {}", plan_.known_positions - 1, position);
    }
    strand.positions.push_back(position);
  }

  void add_segment(Strand& strand) const {
    const int segment = given_.segments == nullptr ? 0 : given_.segments[index_];
    if (segment > 1) refuse("its segment must be 0 or 1, not {}", segment);
    if (segment == 0 && strand.second_segment != SIZE_MAX) refuse("segment 0 cannot follow segment 1");
    if (segment == 1) strand.second_segment = std::min(strand.second_segment, strand.tokens.size());
  }

  void add_content(Strand& strand) const {
    const Token token = given_.tokens == nullptr ? kNoToken : given_.tokens[index_];
    if (given_.tokens == nullptr) {
      const auto width = static_cast<size_t>(plan_.input_width);
      const std::span<const float> row(given_.embeddings + index_ * width, width);
      if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) {
        refuse("its embedding holds a NaN or an infinity");
      }
      strand.embeddings.insert(strand.embeddings.end(), row.begin(), row.end());
    } else if (token < 0 || token >= plan_.known_tokens) {
      refuse("its id {} is outside the vocabulary of {}", token, plan_.known_tokens);
    }
    strand.tokens.push_back(token);
  }

  const khipu_context& context_;
  const khipu_batch& given_;
  BatchUse use_;
  const Plan& plan_;
  int index_ = 0;
  std::vector<Strand> strands_;
  std::map<khipu_sequence, size_t> places_;  // in `strands_`
};

void choose_outputs(const uint8_t* wanted, BatchUse use, Batch& batch) {
  for (Strand& strand : batch.strands) {
    for (int token = 0; const int index : strand.indices) {
      const bool by_default = use != BatchUse::kDecode || index == strand.indices.back();
      if (wanted == nullptr ? by_default : wanted[index] != 0) {
        strand.chosen.push_back(token);
        batch.outputs.push_back(index);
      }
      ++token;
    }
  }
  std::ranges::sort(batch.outputs);
}

}  // namespace

Feed Strand::feed(Sequence* target) const {
  return {.sequence = target,
          .tokens = tokens,
          .logits = Feed::Logits::kChosen,
          .chosen = chosen,
          .positions = positions,
          .embeddings = embeddings,
          .second_segment = second_segment};
}

Batch read_batch(const khipu_context& context, const khipu_batch* batch, BatchUse use) {
  const khipu_batch given = read_struct(&required(batch, "batch"), "batch");
  check_shape(given, use);
  Batch result{.strands = BatchReader(context, given, use).read(), .hidden_only = given.hidden_only};
  choose_outputs(given.outputs, use, result);
  if (given.abort_callback != nullptr) {
    result.aborted = [ask = given.abort_callback, data = given.abort_data] { return ask(data); };
  }
  return result;
}

}  // namespace khipu::api
