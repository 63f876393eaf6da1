#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/compute_flags.h"
#include "cli/draft_flags.h"
#include "cli/model_flags.h"
#include "cli/model_source.h"
#include "cli/output_path.h"
#include "engine/context.h"
#include "engine/gpu_placement.h"
#include "models/model.h"

namespace khipu {
namespace {

// Also takes the JSON list that `khipu tokenize --ids` prints.
std::vector<Token> parse_ids(std::string_view text) {
  const size_t open = text.find_first_not_of(" \t\r\n");
  const size_t close = text.find_last_not_of(" \t\r\n");
  if (open != std::string_view::npos && text[open] == '[' && text[close] == ']') {
    text = text.substr(open + 1, close - open - 1);
  }
  std::vector<Token> ids;
  for (const std::string& item : split_list(text)) ids.push_back(parse_as<Token>(item));
  if (ids.empty()) fail("expected at least one token id");
  return ids;
}

// Version 1.0 of NumPy's format: magic, a 16-bit length, then a Python dict padded so that the data is aligned.
std::string npy_header(size_t rows, size_t columns) {
  constexpr std::string_view kMagic("\x93NUMPY\x01\x00", 8);
  constexpr size_t kHeaderBytes = 128;
  constexpr size_t kTextBytes = kHeaderBytes - kMagic.size() - 2;
  const std::string text =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return fmt::format("{}{:c}{:c}{:<{}}\n", kMagic, kTextBytes, 0, text, kTextBytes - 1);
}

// The drafter reads them one by one, as it would its own guesses.
void draft(Context& context, Sequence& sequence, std::span<const Token> ids, const RowCallback& on_logits) {
  std::vector<int> positions(ids.size());
  std::iota(positions.begin(), positions.end(), sequence.next_position());
  sequence.reserve(positions);
  for (size_t count = 1; count <= ids.size(); ++count) {
    const Feed feed{&sequence, ids.first(count)};
    context.draft({&feed, 1}, on_logits);
  }
}

void denoise(Context& context, const Feed& feed, const RowCallback& on_logits) {
  std::vector<float> states;
  context.encode({&feed, 1},
                 [&](const LogitsRow& row) { states.insert(states.end(), row.hidden.begin(), row.hidden.end()); });
  context.denoise(states, {}, on_logits);
}

}  // namespace

int logits_command(Flags& flags) {
  std::vector<Token> ids;
  std::vector<Token> encoder_ids;
  std::filesystem::path output_path;
  ModelSource source;
  ModelOptions model_options;
  DraftFlags drafts;
  DraftOptions draft_options;
  int drafted = 0;
  ContextOptions context_options;
  flags.add_setter({.names = "--ids", .value = "1,2,3", .help = "the token ids of one sequence", .required = true},
                   [&](const std::string& text) { ids = parse_ids(text); });
  flags.add_setter({"--encoder-ids", "1,2,3", "the encoder's input, for a model with an encoder and a decoder"},
                   [&](const std::string& text) { encoder_ids = parse_ids(text); });
  flags.add({.names = "-o,--output", .value = "FILE", .help = "the .npy file to write", .required = true}, output_path);
  flags.add({"--drafted", "N", "the last N rows come from the drafter: -md, or --spec-type draft-mtp"}, drafted, 0,
            DraftOptions::kMaxTokens);
  add_model_source_flags(flags, source);
  add_model_flags(flags, model_options);
  drafts.add_to(flags, draft_options);
  add_compute_flags(flags, context_options);
  add_compatibility_flags(flags);
  flags.parse();
  check_result_path(output_path);
  if (drafted >= std::ssize(ids)) fail("--drafted must leave the model at least one of the {} ids", ids.size());

  const std::filesystem::path path = resolve_model(source);
  drafts.resolve(source, model_options);
  const Model model(path, model_options);
  if (drafted > 0 && !model.network().draft) fail("--drafted needs a drafter: give -md, or --spec-type draft-mtp");
  context_options.step_drafts = drafted;
  if (model.decoder_start_token() && encoder_ids.empty()) {
    fail("{} has an encoder before its decoder: give its input with --encoder-ids", model.file().source());
  }
  if (!model.decoder_start_token() && !encoder_ids.empty()) {
    fail("--encoder-ids needs both an encoder and a decoder, and {} has only one: give --ids alone",
         model.file().source());
  }
  context_options.context_length = model.context_length();
  Context context(place_model(model, context_options), context_options);
  Sequence sequence = context.new_sequence();
  const Feed source_feed{&sequence, encoder_ids, Feed::Logits::kNone};
  if (!encoder_ids.empty()) context.encode({&source_feed, 1}, {});

  OutputFile output(output_path);
  output.write(npy_header(ids.size(), context.vocabulary_size()));
  const Feed feed{&sequence, std::span(ids).first(ids.size() - drafted), Feed::Logits::kAll};
  // A drafter may have a few tokens more or fewer than its model.
  const auto write_logits = [&](const LogitsRow& row) {
    std::vector<float> values(row.values.begin(), row.values.end());
    values.resize(context.vocabulary_size(), -INFINITY);
    output.write(std::as_bytes(std::span(values)));
  };
  if (model.network().decoder) {
    context.decode({&feed, 1}, write_logits);
    if (drafted > 0) draft(context, sequence, std::span(ids).last(drafted), write_logits);
  } else if (model.network().denoising) {
    denoise(context, feed, write_logits);
  } else {
    context.encode({&feed, 1}, [&](const LogitsRow& row) { output.write(std::as_bytes(row.hidden)); });
  }
  output.commit();
  return 0;
}

}  // namespace khipu
