#include "chat/infill.h"

#include "base/error.h"
#include "formats/metadata.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

void append(std::vector<Token>& tokens, std::span<const Token> more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

size_t at_most(size_t size, int limit) { return std::min<size_t>(size, std::max(limit, 0)); }

}  // namespace

InfillFormat::InfillFormat(const Metadata& metadata, const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  using Names = std::initializer_list<std::string_view>;
  const auto find = [&](Names roles, Names spellings) -> std::optional<Token> {
    for (const std::string_view role : roles) {
      const auto id = metadata.get_or<int64_t>(fmt::format("tokenizer.ggml.{}_token_id", role), -1);
      if (id >= 0 && id < tokenizer.size()) return static_cast<Token>(id);
    }
    for (const std::string_view spelling : spellings) {
      if (const std::optional<Token> token = tokenizer.find(spelling)) return token;
    }
    return std::nullopt;
  };
  prefix_ = find({"fim_pre", "prefix"}, {"<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>",
                                         "▁<PRE>", "<|code_prefix|>", "<|prefix|>"});
  suffix_ = find({"fim_suf", "suffix"}, {"<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>",
                                         "▁<SUF>", "<|code_suffix|>", "<|suffix|>"});
  middle_ = find({"fim_mid", "middle"}, {"<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>",
                                         "▁<MID>", "<|code_middle|>", "<|middle|>"});
  repository_ = find({"fim_rep"}, {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"});
  separator_ = find({"fim_sep"}, {"<|file_sep|>"});
}

// The made-up names are llama-server's, so that an editor gets the same completions from both.
std::vector<Token> InfillFormat::file_tokens(const InfillRequest& request) const {
  std::vector<Token> tokens;
  const auto add_heading = [&](std::optional<Token> marker, const std::string& name) {
    if (!marker) return false;
    tokens.push_back(*marker);
    append(tokens, tokenizer_.encode(name + "\n"));
    return true;
  };
  add_heading(repository_, "myproject");
  for (const InfillRequest::File& file : request.files) {
    if (!add_heading(separator_, file.name)) append(tokens, tokenizer_.encode("\n\n--- snippet ---\n\n"));
    append(tokens, tokenizer_.encode(file.text));
  }
  add_heading(separator_, "filename");
  return tokens;
}

std::vector<Token> InfillFormat::operator()(const InfillRequest& request) const {
  const int quarter = request.near_tokens / 4;
  std::vector<Token> before = {prefix_.value()};
  append(before, std::span(request.prefix).last(at_most(request.prefix.size(), 3 * quarter)));
  append(before, request.line);
  std::vector<Token> after = {suffix_.value()};
  const int suffix_room = quarter - 2 - static_cast<int>(request.line.size());
  append(after, std::span(request.suffix).first(at_most(request.suffix.size(), suffix_room)));
  if (request.suffix_first) std::swap(before, after);

  std::vector<Token> tokens;
  const std::vector<Token> files = file_tokens(request);
  append(tokens, std::span(files).last(at_most(files.size(), request.file_tokens)));
  if (const auto bos = tokenizer_.bos(); bos && tokenizer_.adds_bos()) tokens.push_back(*bos);
  append(tokens, before);
  append(tokens, after);
  tokens.push_back(middle_.value());
  return tokens;
}

}  // namespace khipu
